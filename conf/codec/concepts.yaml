_target_: medcap.text.ConceptCodec
order: commonest # or file
min_count: 1 # rarer concepts are not learnt, and still count in every score
max_concepts: null # images with more are left out of training
