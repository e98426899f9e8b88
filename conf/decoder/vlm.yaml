_target_: medcap.models.vlm.VlmDecoder
name: Qwen/Qwen3-VL-2B-Instruct # an image-text-to-text model on the Hugging Face hub, or its folder
revision: null # a branch, tag or commit; null is the latest. A checkpoint records the commit
dtype: auto # of the frozen weights: float32, bfloat16 or float16; auto is the one that trainer.precision runs in
prompt: Write a one-sentence caption for this medical image. # after the image and any examples and concepts
rank: 16 # of the LoRA adapter
alpha: 32 # the adapter's output is scaled by alpha over rank
dropout: 0.0 # on the adapter's input
targets: null # the linear layers to adapt, such as [q_proj,v_proj]; null is all those of the language model
