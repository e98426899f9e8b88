# The encoder is frozen, and then trains too. The rest of the model keeps optim's rate throughout.
_target_: medcap.training.FineTune
unfreeze_epoch: null # frozen epochs; null waits until validation stops improving, but for at most half of the epochs
patience: 2 # epochs with no new best that count as that
lr: null # for the encoder; null is 0.002 times the typical size of its weights
fixed_statistics: true # BatchNorm keeps its running statistics, and the encoder's dropout stays off
warmup_epochs: 0.3 # the encoder's rate rises from zero over this long
half_life: 1.0 # epochs in which that rate halves, so raise it for a long run; null keeps it level
