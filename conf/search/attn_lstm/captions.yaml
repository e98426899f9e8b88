# What model=attn_lstm takes for task=captions.
defaults:
  - /search/beam@_here_
