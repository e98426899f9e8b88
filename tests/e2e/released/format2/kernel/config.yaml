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
loss: null
search:
  _target_: medcap.search.ExpectedF1Search
  max_length: null
  samples: 64
  temperature: 1.0
  seed: 0
  no_repeat_ngram: 1
schedule: null
optim: null
augment: null
lr_scheduler: null
name: kernel
seed: 0
out: kernel
refit: null
keep: best
bertscore_model: null
claim_vocabulary: null
train_sample: 0
false_alarms: 0.5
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
  _target_: medcap.inference.KernelPredictor
  penalty:
  - 0.03
  - 0.1
  - 0.5
  - 2.0
  - 8.0
  landmarks: 4096
  use_captions: null
  risk: null
provenance:
  command: python -m medcap.train model=kernel data=table data.labels=labels.csv data.images=images
    data.val_share=0.25 encoder=tiny encoder.image_size=16 encoder.width=4 'data.choice_columns=[plane]'
    false_alarms=0.5 out=kernel
  format: 2
  id: b09ae68767aa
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
