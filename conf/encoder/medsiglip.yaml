# Gated: accept its terms on Hugging Face, and log in. Needs the hf extra. Untested with the published weights.
# Its card's scores used bilinear resizing without antialiasing, and medcap's is bicubic.
defaults:
  - hf
  - _self_

name: google/medsiglip-448
image_size: 448
mean: [0.5, 0.5, 0.5]
std: [0.5, 0.5, 0.5]
