# Captions as whole words and punctuation.
_target_: medcap.text.WordCodec
stems: false # true applies the 2017 scoring preprocessing
min_count: 3 # rarer words are trained as the unknown token
emit_unknown: false # true lets a search write that token
max_words: 512 # longer training captions are cut, with a warning; references are always scored whole
