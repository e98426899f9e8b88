# What model=attn_lstm takes for task=concepts.
defaults:
  - /search/marginal@_here_
