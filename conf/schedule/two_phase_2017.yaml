# The 2017 paper's two phases. BatchNorm's statistics move in the second, which can undo the first on a small set.
_target_: medcap.training.TwoPhase
unfreeze_epoch: null # frozen epochs; null waits until validation stops improving
patience: 2 # epochs with no new best that count as that
lr: 1.0e-5 # for everything, in phase two
fixed_statistics: false
