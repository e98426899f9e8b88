# It needs the 'tensorboard' extra.
_target_: medcap.runs.loggers.TensorBoardTracker
samples: 32 # validation predictions to list in each epoch; the first 8 also get pictures of their maps
share_images: null # whether their images are shown; null is true for the demo set alone
tensorboard:
  _target_: medcap.runs.loggers.TensorBoardTracker # keeps it in a list such as logger=[wandb,tensorboard]
