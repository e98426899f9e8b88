# For model=vlm: the vision tower of decoder.name, with its own processor.
_target_: medcap.models.vlm.VlmEncoder
name: ${decoder.name}
revision: ${decoder.revision}
dtype: ${decoder.dtype}
tiles: false # true also shows the model enlarged tiles, at many times the cost; null is the processor's own choice
image_size: null # shrink larger images to this side; null is 512 if a model's tokens follow the size, else no limit
stretch: false # true stretches every image to a square of image_size
processor: {} # replace the processor's own settings, as +encoder.processor.NAME=VALUE
quantize: null # int8 or bf16 runs the vision tower faster on a CPU
