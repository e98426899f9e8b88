_target_: torch.optim.Adam
lr: 1.0e-3
weight_decay: 0.0
clip_norm: null # the largest global gradient norm
halve_every: null # epochs between halvings of the rate
