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
  _target_: medcap.training.Frozen
optim:
  _target_: torch.optim.Adam
  lr: 0.03
  weight_decay: 0.0
  clip_norm: null
  halve_every: null
augment: null
lr_scheduler: null
name: tagger
seed: 0
out: tagger
refit: null
keep: last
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
  batch_size: 4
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
  max_epochs: 4
  accumulate_grad_batches: 1
  checkpoint_minutes: 15
  log_every_n_steps: 10
task: concepts
select: accuracy
logger:
  _target_: medcap.runs.loggers.Tracker
model:
  _target_: medcap.inference.TaggerPredictor
  module: medcap.training.TaggerModule
  exponent: 3.0
  dropout: 0.0
  penalty: 1.0
  thresholds: shared
  risk: 0.4
provenance:
  command: python -m medcap.train model=tagger data=table data.labels=labels.csv data.images=images
    data.val_share=0.25 encoder=tiny encoder.image_size=16 encoder.width=4 data.batch_size=4
    optim.lr=0.03 trainer.max_epochs=4 keep=last 'data.choice_columns=[plane]' model.risk=0.4
    model.penalty=1.0 out=tagger
  format: 2
  id: 98f630d0a222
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
