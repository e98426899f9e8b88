_target_: medcap.models.TimmEncoder
name: ??? # any timm name, such as convnext_tiny.fb_in22k or hf-hub:OWNER/MODEL
pretrained: true # false gives random weights
weights: null # a safetensors file or a state dict, to load in place of the download
image_size: null # null is the network's own
resize: null # scale to a square of this size, then crop to image_size
stretch: true # false keeps an image's shape, and cuts off the ends of its longer side
output_stride: null # 16 or 8 gives a finer grid, where the network allows it
layer: null # cut a sequential network after this module
mean: null # null is the network's own, as for std
std: null
quantize: null # int8 or bf16 runs a frozen encoder faster on a CPU
