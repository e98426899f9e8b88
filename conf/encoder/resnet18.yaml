defaults:
  - timm
  - _self_

name: resnet18.a1_in1k
image_size: 224
output_stride: 16 # gives the 2019 paper's 14 x 14 x 512 grid
