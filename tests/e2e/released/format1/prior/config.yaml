encoder: null
decoder: null
codec: null
loss: null
search: null
schedule: null
optim: null
augment: null
name: prior
seed: 0
out: prior
refit: null
keep: best
bertscore_model: null
train_sample: 0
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
  _target_: medcap.data.LabelTable
  labels: labels.csv
  images: images
  sheet: null
  id_column: null
  label_columns: null
  caption_columns: null
  split_column: null
  group_column: null
  join: null
  label_separator: null
  uncertain: null
  val_share: 0.1
  test_share: 0.1
  split_seed: 0
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: auto
  max_epochs: 10
  accumulate_grad_batches: 1
  checkpoint_minutes: 15
  log_every_n_steps: 10
task: concepts
select: f1
logger:
  _target_: medcap.app.loggers.Tracker
model:
  _target_: medcap.inference.PriorPredictor
  score: f1
provenance:
  format: 1
  id: b0f9426d51fb
  data_fingerprint: 44ff8d45091b779206e18513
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
