# Random weights and no download, for tests.
_target_: medcap.models.TinyEncoder
image_size: 32
resize: null
width: 32
