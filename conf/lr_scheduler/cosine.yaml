_target_: medcap.training.WarmupCosine
warmup: 0.05 # the share of all steps over which the rate rises
final: 0.0 # the rate at the end, as a share of the peak
interval: step
