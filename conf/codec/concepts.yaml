# Concepts as a sequence of tokens.
_target_: medcap.text.ConceptCodec
order: commonest # of an image's concepts: commonest first, file for the order in which they are listed, or random
min_count: 1 # rarer concepts are not learnt, and still count in every score
max_concepts: null # images with more are left out of training
