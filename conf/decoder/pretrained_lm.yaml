# Needs the hf extra. Masked and encoder-decoder models are refused.
_target_: medcap.models.PretrainedDecoder
name: distilbert/distilgpt2 # any causal language model on the Hugging Face hub, or its folder
pretrained: true # false gives random weights
prefix_length: 4 # how many tokens stand for the image
trains: layers # prefix (the image's projection alone), layers (all but the token embeddings) or all
dropout: 0.1 # on the image's features
