_target_: medcap.runs.loggers.WandbTracker
project: medcap
entity: null # null is your default team
group: null # null is the sweep, if there is one
tags: [] # beside those for the name, task, data, encoder and schedule
offline: false # true never connects; with no login or no network the run goes offline by itself
samples: 32 # validation predictions to list in each epoch; the first 8 also get pictures of their maps
share_text: false # true also sends their ids, answers and truth, the names of labels and columns, and the config's paths
share_images: null # whether their images are sent; null is true for the demo set alone
share_checkpoint: false # true sends best.ckpt as an artifact when the run ends
wandb:
  _target_: medcap.runs.loggers.WandbTracker # keeps it in a list such as logger=[wandb,tensorboard]
