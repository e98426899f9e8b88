# Needs the open_clip extra.
_target_: medcap.models.OpenClipEncoder
name: ??? # hf-hub:OWNER/MODEL, a folder with open_clip_config.json, or an architecture such as ViT-B-32
tag: null # an architecture's published weights, such as laion2b_s34b_b79k; it also sets their normalisation
pretrained: true # false gives random weights
weights: null # a whole model, a training checkpoint or an image tower, in place of the download; keep its tag
image_size: null # null is the model's own, as for mean and std
resize: null # scale to a square of this size, then crop to image_size
stretch: true # false keeps an image's shape, and cuts off the ends of its longer side
mean: null
std: null
quantize: null # int8 or bf16 runs a frozen encoder faster on a CPU
