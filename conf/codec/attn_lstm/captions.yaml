# What model=attn_lstm takes for task=captions.
defaults:
  - /codec/words@_here_
