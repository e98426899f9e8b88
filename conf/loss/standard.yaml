_target_: medcap.losses.SequenceLoss
per: image # the cross entropy's denominator: image or token
weighted: false
# The attention regulariser's weights are unpublished. These were chosen on validation.
lambda1: 0.1 # coverage
lambda2: 0.1 # saliency
lambda3: 0.1 # diversity over time
delta: 0.1
