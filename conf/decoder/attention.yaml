# The 2019 paper's model A.
_target_: medcap.models.AttentionDecoder
embedding_size: 512 # d
hidden_size: 1024 # D
attention_size: 512
gate: true # scale the attended context by a learnt scalar
dropout: 0.0
channel_dropout: 0.0 # drops whole channels of the image's features
prior_bias: false # start the output's biases at the tokens' log-frequencies
standardise: false # scale each feature channel by its training mean and spread
