# Any augmentation turns the feature cache off for the training split.
_target_: medcap.training.Augmentation
flip: false # captions say left and right
brightness: 0.1
saturation: 0.0
hue: 0.0
contrast: 0.2
