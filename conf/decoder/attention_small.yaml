# The default of model=attn_lstm, which learns on a few thousand images.
defaults:
  - attention
  - _self_

embedding_size: 256
hidden_size: 512
attention_size: 128
dropout: 0.5
channel_dropout: ${.dropout}
prior_bias: true
standardise: true
