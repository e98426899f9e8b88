_target_: medcap.text.SubwordCodec
name: ${decoder.name} # the model whose tokenizer this is
prune: true # keep only the training captions' tokens and single characters, which is much faster
max_tokens: 48 # longer training captions are cut; references are always scored whole
