_target_: torch.optim.lr_scheduler.StepLR
step_size: 3 # epochs
gamma: 0.5
interval: epoch
