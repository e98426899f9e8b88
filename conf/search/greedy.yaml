_target_: medcap.search.GreedySearch
max_length: null # null makes room for the longest training target
no_repeat_ngram: 0 # n lets no run of n tokens occur twice
