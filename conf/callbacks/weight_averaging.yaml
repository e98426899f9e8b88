# Validation and best.ckpt use an exponential moving average of the weights.
weight_averaging:
  _target_: pytorch_lightning.callbacks.EMAWeightAveraging
  decay: 0.99 # for each step
