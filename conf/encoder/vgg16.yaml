defaults:
  - timm
  - _self_

name: vgg16.tv_in1k
image_size: 224
layer: features.23 # the fourth pooling layer; features.29 has the same shape and is not the paper's
