early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/${select}
  mode: max # becomes min for a score that is better when lower
  patience: 4 # validations with no new best; keep it above schedule.patience, or the encoder never trains
