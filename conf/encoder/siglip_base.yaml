defaults:
  - hf
  - _self_

name: google/siglip-base-patch16-224
image_size: 224
