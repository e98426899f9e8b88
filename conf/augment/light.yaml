# Any augmentation turns the feature cache off for the training split.
_target_: medcap.training.Augmentation
flip: false # captions say left and right
brightness: 0.1 # the largest shift, out of 1, as is hue
saturation: 0.0 # scales by 1 plus or minus this much, as does contrast
hue: 0.0
contrast: 0.2
