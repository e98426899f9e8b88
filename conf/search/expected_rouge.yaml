# A beam search for the expected ROUGE-1 plus fluency times the log-probability.
_target_: medcap.search.ExpectedRougeSearch
width: 6
choices: 24 # only this many of the decoder's likeliest tokens may come next
fluency: 0.003 # the ROUGE-1 that one nat of the decoder's log-probability is worth; lower trades grammar for score
token_bonus: 2.0 # nats added for each token; more gives longer captions
max_length: null # null makes room for the longest training target
no_repeat_ngram: null # null allows only the training captions' repeats; n lets no run of n tokens occur twice; 0 is off
# A model with no guide judges words by its own samples.
samples: 32
temperature: 1.0
seed: 0
