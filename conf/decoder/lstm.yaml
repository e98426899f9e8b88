# The 2017 paper's language model.
_target_: medcap.models.LstmDecoder
source: logits # what the LSTM sees of the image: the classifier's logits, or pooled features
embedding_size: 1024
hidden_size: 1024
layers: 1
dropout: 0.0
standardise: false # scale each feature channel by its training mean and spread
init_range: 0.08 # uniform initial weights; null keeps PyTorch's
