# Makes a pool of captions, and answers with the one that has the best mean score against the pool.
_target_: medcap.search.ConsensusSearch
source: samples # or beams; model=knn uses its neighbours, and only `score` applies to it
score: rouge1 # or bleu
samples: 16 # the size of the pool, and so the beam's width
temperature: 0.7
seed: 0
max_length: null # null makes room for the longest training target
no_repeat_ngram: null # null allows only the training captions' repeats; n lets no run of n tokens occur twice; 0 is off
