_target_: medcap.data.Roco
root: ???          # the ROCO clone, or its data folder, which holds train, validation and test
subset: radiology  # radiology, non-radiology or all
val_share: 0.1     # the share of train that is held out when there is no validation folder
split_seed: 0      # the seed of that split
