_target_: medcap.training.Frozen
