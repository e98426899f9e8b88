encoder:
  _target_: medcap.models.TinyEncoder
  image_size: 16
  resize: null
  width: 4
decoder:
  _target_: medcap.models.TransformerDecoder
  hidden_size: 8
  layers: 1
  heads: 2
  dropout: 0.2
  standardise: true
codec:
  _target_: medcap.text.WordCodec
  stems: false
  min_count: 3
  emit_unknown: false
  max_words: 512
loss:
  _target_: medcap.losses.SequenceLoss
  per: token
  weighted: false
  lambda1: 0.0
  lambda2: 0.0
  lambda3: 0.0
  delta: 0.1
search:
  _target_: medcap.search.BeamSearch
  width: 3
  max_length: 8
  length_penalty: 1.0
  no_repeat_ngram: null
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
name: transformer
seed: 0
out: transformer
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
  choice_columns: null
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
task: captions
select: rouge1
logger:
  _target_: medcap.runs.loggers.Tracker
model:
  _target_: medcap.inference.SequencePredictor
  module: medcap.training.SequenceModule
provenance:
  command: python -m medcap.train model=transformer task=captions data=table data.labels=labels.csv
    data.images=images data.val_share=0.25 encoder=tiny encoder.image_size=16 encoder.width=4
    data.batch_size=4 optim.lr=0.03 trainer.max_epochs=4 keep=last decoder.hidden_size=8
    decoder.layers=1 decoder.heads=2 search.max_length=8 out=transformer
  format: 2
  id: 95f7b7770c09
  data_fingerprint: 9093649558552939beff2b69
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
