_target_: medcap.runs.loggers.WandbTracker
project: medcap
entity: null # null is your default team
group: null # null is the sweep, if there is one
tags: [] # beside those for the name, task, data, encoder and schedule
offline: false # true never connects; with no login or no network the run goes offline by itself
samples: 32 # rows in the table of validation predictions
share_text: false # true also sends those rows' ids, answers and truth, and the config's paths and column names
share_images: false # true also sends those rows' images
wandb:
  _target_: medcap.runs.loggers.WandbTracker # keeps it in a list such as logger=[wandb,tensorboard]
