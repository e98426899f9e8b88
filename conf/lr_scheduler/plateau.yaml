_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
monitor: val/${select}
mode: max # becomes min for a score that is better when lower
factor: 0.5
patience: 1 # validations with no new best that are allowed before the rate falls
interval: epoch
