# For model=pretrained_lm.
_target_: medcap.text.SubwordCodec
name: ${decoder.name} # the model whose tokenizer this is
prune: true # keep only the training captions' tokens and single characters: much faster, but other words are spelt out
max_tokens: auto # 512, or fewer if the model reads fewer; longer training captions are cut, with a warning
prefix_length: ${oc.select:decoder.prefix_length,0} # of the model's positions, those that the image takes
