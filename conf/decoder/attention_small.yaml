defaults:
  - attention
  - _self_

embedding_size: 256
hidden_size: 512
attention_size: 128
dropout: 0.5
standardise: true
