# For model=vlm: the vision tower of decoder.name, with its own processor.
# SmolVLM-256M reads 384 pixels in place of 512 with
# +encoder.processor.max_image_size.longest_edge=384 +encoder.processor.image_seq_len=36
_target_: medcap.models.vlm.VlmEncoder
name: ${decoder.name}
revision: ${decoder.revision}
dtype: ${decoder.dtype}
tiles: false # true also shows the model enlarged tiles, at many times the cost; null is the processor's own choice
image_size: null # shrink larger images to this side; null is 512 if a model's tokens follow the size, else no limit
stretch: false # true stretches to a square of image_size, as one record's images need if their tokens follow their size
processor: {} # replace the processor's own settings, as +encoder.processor.NAME=VALUE
quantize: null # int8 or bf16 runs the vision tower faster on a CPU
