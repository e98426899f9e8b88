encoder:
  _target_: medcap.models.TinyEncoder
  image_size: 16
  resize: null
  width: 4
decoder: null
codec:
  _target_: medcap.text.ConceptCodec
  order: commonest
  min_count: 1
  max_concepts: null
loss:
  _target_: medcap.losses.MultiLabelLoss
  gamma_positive: 0.0
  gamma_negative: 0.0
  margin: 0.0
search: null
schedule:
  _target_: medcap.training.TwoPhase
  unfreeze_epoch: 2
  patience: 2
  lr: 0.01
  fixed_statistics: false
optim:
  _target_: torch.optim.Adam
  lr: 0.03
  weight_decay: 0.0
  clip_norm: null
  halve_every: null
augment: null
name: tagger
seed: 0
out: tagger
refit: null
keep: last
bertscore_model: null
train_sample: 0
cache: true
cache_dir: null
init:
  model: null
  encoder: null
data:
  batch_size: 3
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
  max_epochs: 4
  accumulate_grad_batches: 1
  checkpoint_minutes: 15
  log_every_n_steps: 2
task: concepts
select: f1
logger:
  _target_: medcap.app.loggers.Tracker
model:
  _target_: medcap.inference.TaggerPredictor
  module: medcap.training.TaggerModule
  exponent: 3.0
  dropout: 0.0
  penalty: 1.0
  thresholds: shared
provenance:
  format: 1
  id: 9fcaf2510a94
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
