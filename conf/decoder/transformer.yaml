# A pre-norm transformer. A token's map is its mean attention over layers and heads.
_target_: medcap.models.TransformerDecoder
hidden_size: 256
layers: 2
heads: 4
dropout: 0.2
standardise: true # scale each feature channel by its training mean and spread
