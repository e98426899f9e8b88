# The encoder is frozen, and then joins one stage at a time.
_target_: medcap.training.Gradual
unfreeze_epoch: null # frozen epochs; null waits until validation stops improving
patience: 2 # epochs with no new best that count as that
lr: 1.0e-3 # for the decoder
fixed_statistics: true # BatchNorm keeps its running statistics, and the encoder's dropout stays off
epochs_per_stage: 0.25 # one more stage joins this often, from the output down
warmup_epochs: 1.0 # a stage's rate rises from zero over this long
layer_decay: 0.25 # each stage's rate over that of the stage, or decoder, above it
half_life: 1.0 # epochs in which every rate halves, so raise it for a long run; null keeps them level
