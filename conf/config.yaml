defaults:
  - _self_
  - data: demo
  # The task, then the model, then the experiment fill these in. The command line beats them all.
  - encoder: null
  - decoder: null
  - codec: null
  - loss: null
  - search: null
  - schedule: null
  - optim: null
  - augment: null
  - lr_scheduler: null
  - callbacks: null
  - task: concepts
  - trainer: default
  - logger: csv
  - model: attn_lstm
  - experiment: null
  - sweep: null

name: run # names the default run folder and the W&B run; each model and experiment sets it
seed: 0 # for initial weights, order, dropout and augmentation
out: null # the run folder, which must be new; null makes one under outputs/
refit: null # a finished run to train again on its training and validation splits together
keep: best # which epoch best.ckpt holds: best (by the score that `select` names) or last
bertscore_model: null # for select=bertscore: a hub name, or a folder named after its model; null is the organisers'
claim_vocabulary: null # for captions: a YAML file that extends or replaces the words by which claims are read
train_sample: 0 # also estimate the training score, on at most this many images
false_alarms: 0.05 # the share of familiar images that predict flags as unfamiliar; null stores no sample of features
cache: true # run a frozen encoder once per image
cache_dir: null # null is $MEDCAP_CACHE, or else the user's cache folder

init:
  model: null # a run or checkpoint to take all the weights and the vocabulary from; no new token can be learnt
  encoder: null # one to take only the encoder from; choose the same encoder=

data:
  batch_size: 32 # over all devices and accumulated passes
  workers: null # loader processes for each device; null is none on a CPU and up to 8 on a GPU
  skip_bad: false # go on without missing or unreadable images, and list them in skipped.csv
  names: null # a table of CUIs and their names; imageclef, rocov2 and table find a cui_mapping.csv by themselves
  types: null # MRSTY.RRF from your own copy of UMLS, or a table of CUIs and semantic types
  limit: null # use a fixed sample of at most this many records of each split
  folds: 5 # for cross-validation, train and val are pooled and cut into this many folds, by group
  fold: null # the fold to hold out, from 0; null keeps the data's own splits
  fold_as: test # the held-out fold is the test split, and validation comes from the others; val tunes on it, so it cannot be pooled
  stratify: true # spreads each label and choice value evenly over the folds; false only evens their sizes
  keep_related: true # keeps a study's records and an image's copies in one split, and held-out images out of training
  allow_shared_patients: false # true accepts a patient on both sides of a split, and scores their images
  slices: all # or the most slices to take, evenly spaced, from each stack; null takes every file as stored, and its middle frame
  window: null # for DICOM and NIfTI: a CT window such as lung, [CENTRE,WIDTH], a list of up to three, or range; null is the file's own
  plane: axial # in which an isotropic NIfTI volume is cut: axial, coronal or sagittal; null cuts it as it is stored
  split_series: true # each echo, contrast, plane and clip of a DICOM series is a stack; false makes a series one stack

callbacks: {} # Lightning callbacks by name, each with its _target_

# Add any other argument of Lightning's Trainer as +trainer.NAME=VALUE.
trainer:
  _target_: pytorch_lightning.Trainer
  accelerator: auto
  devices: 1 # processes on each node, or a list of GPUs
  num_nodes: 1
  precision: auto # 32, bf16-mixed or 16-mixed (GPU only); auto is 32 on a CPU, and on a GPU bf16-mixed if it can
  max_epochs: 10
  accumulate_grad_batches: 1 # split each batch into this many passes, to save memory
  checkpoint_minutes: 15 # also write last.ckpt this often within an epoch
  timeout_minutes: 30 # a job of several processes ends once none has finished an image or a step for this long
  log_every_n_steps: 10
