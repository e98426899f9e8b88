# Needs the open_clip extra.
_target_: medcap.models.OpenClipEncoder
name: ??? # hf-hub:OWNER/MODEL, a model's folder, or an architecture such as ViT-B-32
tag: null # an architecture's published weights, such as laion2b_s34b_b79k
pretrained: true # false gives random weights
weights: null # a file to load in place of the download
image_size: null # null is the model's own, as for mean and std
resize: null # stretch to this size, then crop to image_size
mean: null
std: null
quantize: null # int8 or bf16 runs a frozen encoder faster on a CPU
