# What model=attn_lstm takes for task=concepts.
defaults:
  - /codec/concept_sets@_here_
