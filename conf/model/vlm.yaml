# @package _global_
# A vision-language model, fine-tuned with LoRA. Needs the vlm extra. Its checkpoint needs the base model to open.
defaults:
  - override /task: captions
  - override /encoder: vlm
  - override /decoder: vlm
  - override /codec: chat
  - override /loss: token_mean
  - override /search: greedy
  - override /schedule: frozen
  - override /optim: adamw_finetune

name: vlm
model:
  _target_: medcap.inference.VlmPredictor
  module: medcap.training.VlmModule
  examples: 0 # put the captions of this many similar training images into the prompt
  example_words: 40 # each is cut to this length
  examples_heading: "Captions of similar images:"
  concepts: 0 # put this many predicted concepts into the prompt, by name; CUIs need names, as from data.names
  voters: 25 # they are the commonest among this many similar training images
  concepts_heading: "Likely concepts:"
  generation_batch: 32 # images captioned at once; lower it to save memory
data:
  batch_size: 8
trainer:
  max_epochs: 2
