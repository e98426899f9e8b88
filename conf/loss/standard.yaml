# Cross entropy, summed over an image's steps and averaged over images, with the 2019 paper's attention regulariser.
_target_: medcap.losses.SequenceLoss
per: image # the cross entropy's denominator: image or token
weighted: false # scale the sum by M over the number of concepts; M is codec.max_concepts, or the longest target
# The attention regulariser's weights are unpublished. These were chosen on validation.
lambda1: 0.1 # coverage
lambda2: 0.1 # saliency
lambda3: 0.1 # diversity over time
delta: 0.1 # the floor under saliency and diversity, which divide their weights
