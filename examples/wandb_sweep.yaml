# A search that W&B steers. Add your data= arguments to the command, then:
#   wandb sweep --project medcap examples/wandb_sweep.yaml
#   wandb agent SWEEP_ID
method: bayes
run_cap: 20
metric:
  name: val/f1
  goal: maximize
parameters:
  loss:
    values: [standard, weighted]
  optim.lr:
    distribution: log_uniform_values
    min: 0.0001
    max: 0.003
  decoder.dropout:
    values: [0.3, 0.5]
program: medcap.train
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - model=attn_lstm
  - logger=wandb
  - ${args_no_hyphens}
