_target_: torch.optim.SGD
lr: 1.0
clip_norm: 5.0 # the largest global gradient norm
halve_every: 8 # epochs between halvings of the rate
