# Needs the hf extra.
_target_: medcap.models.HfEncoder
name: ??? # a vision or CLIP-style model on the Hugging Face hub, or its folder
pretrained: true # false gives random weights
weights: null # a safetensors file or a state dict, to load in place of the download
image_size: null # null is the model's own, as for mean and std
resize: null # scale to a square of this size, then crop to image_size
stretch: true # false keeps an image's shape, and cuts off the ends of its longer side
mean: null
std: null
quantize: null # int8 or bf16 runs a frozen encoder faster on a CPU
