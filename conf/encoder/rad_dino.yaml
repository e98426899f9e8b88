# For chest X-rays. Needs the hf extra. Untested with the published weights.
defaults:
  - hf
  - _self_

name: microsoft/rad-dino
image_size: 518
mean: [0.5307, 0.5307, 0.5307]
std: [0.2583, 0.2583, 0.2583]
