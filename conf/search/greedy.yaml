_target_: medcap.search.GreedySearch
max_length: 50
no_repeat_ngram: 0 # n lets no run of n tokens occur twice
