_target_: medcap.search.BeamSearch
width: 3
max_length: null # null makes room for the longest training target
length_penalty: 1.0 # rank by log-probability over length to this power; 0 is off
no_repeat_ngram: null # null allows only the training captions' repeats; n lets no run of n tokens occur twice; 0 is off
