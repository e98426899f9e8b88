defaults:
  - timm
  - _self_

name: inception_v3.tv_in1k
image_size: 299
resize: 324
