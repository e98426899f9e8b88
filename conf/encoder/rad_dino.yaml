# For chest X-rays. Needs the hf extra. Untested with the published weights.
# Its card gives no mean and std, so these are other projects'; null takes them from the model's own files.
# A model that reads the grid caches 2.1 MB for each image.
defaults:
  - hf
  - _self_

name: microsoft/rad-dino
image_size: 518
stretch: false
mean: [0.5307, 0.5307, 0.5307]
std: [0.2583, 0.2583, 0.2583]
