# The encoder never changes, and nor do its BatchNorm statistics.
_target_: medcap.training.Frozen
