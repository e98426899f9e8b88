_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
monitor: val/${select}
mode: max
factor: 0.5
patience: 1 # validations with no new best that are allowed before the rate falls
interval: epoch
