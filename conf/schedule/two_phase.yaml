# The encoder is frozen, and then trains with everything else.
_target_: medcap.training.TwoPhase
unfreeze_epoch: null # frozen epochs; null waits until validation stops improving
patience: 2 # epochs with no new best that count as that
lr: 1.0e-5 # for everything, in phase two
fixed_statistics: false # true keeps BatchNorm's running statistics in phase two
