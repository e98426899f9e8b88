defaults:
  - hf
  - _self_

name: facebook/dinov2-small
image_size: 224
