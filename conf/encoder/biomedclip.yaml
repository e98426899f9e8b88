# For figures from articles. Needs the open_clip extra. Untested with the published weights.
defaults:
  - open_clip
  - _self_

name: hf-hub:microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224
image_size: 224
stretch: false
mean: [0.48145466, 0.4578275, 0.40821073]
std: [0.26862954, 0.26130258, 0.27577711]
config: # the image tower's architecture, so that encoder.weights=FILE needs no network
  embed_dim: 512
  vision_cfg:
    timm_model_name: vit_base_patch16_224
    timm_pool: ""
    timm_proj: linear
    image_size: 224
