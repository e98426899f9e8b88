# The 2017 paper's flips and colour changes.
defaults:
  - light
  - _self_

flip: true
brightness: 0.12549019607843137 # 32/255
saturation: 0.5
hue: 0.032
contrast: 0.5
