# For model=vlm: the tokenizer and the chat template of decoder.name.
_target_: medcap.models.vlm.ChatCodec
max_tokens: 256 # longer training captions are cut, with a warning
