encoder: null
decoder: null
codec: null
loss: null
search: null
schedule: null
optim: null
augment: null
lr_scheduler: null
name: ensemble
seed: 0
out: ensemble
refit: null
keep: best
bertscore_model: null
claim_vocabulary: null
train_sample: 0
false_alarms: 0.05
cache: true
cache_dir: null
init:
  model: null
  encoder: null
data:
  batch_size: 32
  workers: null
  skip_bad: false
  names: null
  types: null
  limit: null
  folds: 5
  fold: null
  fold_as: val
  slices: 16
  window: null
  _target_: medcap.data.LabelTable
  labels: labels.csv
  images: images
  sheet: null
  encoding: null
  delimiter: null
  id_column: null
  label_columns: null
  choice_columns:
  - plane
  caption_columns: null
  split_column: null
  group_column: null
  join: null
  label_separator: null
  uncertain: null
  blank: null
  val_share: 0.25
  test_share: 0.1
  split_seed: 0
callbacks: {}
trainer:
  _target_: pytorch_lightning.Trainer
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: auto
  max_epochs: 10
  accumulate_grad_batches: 1
  checkpoint_minutes: 15
  log_every_n_steps: 10
task: concepts
select: accuracy
logger:
  _target_: medcap.runs.loggers.Tracker
model:
  _target_: medcap.inference.EnsemblePredictor
  runs:
  - kernel
  - tagger
  trust: false
  tune: true
  score: accuracy
  risk: null
provenance:
  command: python -m medcap.ensemble 'runs=[kernel,tagger]' out=ensemble
  format: 2
  id: edaa5ffe9de8
  data_fingerprint: d9a3d4509a5c28889446d051
  versions:
    medcap: 0.1.0
    python: 3.11.7
    torch: 2.14.1
    pytorch-lightning: 2.6.6
    torchvision: 0.29.1
    timm: 1.0.32
    hydra-core: 1.3.8
    numpy: 2.4.6
    pillow: 13.0.0
  slurm_job: null
  git: null
