# It needs the 'tensorboard' extra.
_target_: medcap.runs.loggers.TensorBoardTracker
samples: 32 # validation predictions to list
tensorboard:
  _target_: medcap.runs.loggers.TensorBoardTracker # keeps it in a list such as logger=[wandb,tensorboard]
