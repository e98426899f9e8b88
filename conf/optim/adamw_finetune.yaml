# For a pretrained decoder.
_target_: torch.optim.AdamW
lr: 3.0e-4
weight_decay: 0.01
clip_norm: 1.0 # the largest global gradient norm
halve_every: 1 # epochs between halvings of the rate
