# Trains a run's decoder further on a score itself. It needs init.model=RUN.
_target_: medcap.losses.SelfCriticalLoss
reward: null # a score, or weights such as {cider:1,claim_f1:0.5}; null is the score that `select` names
samples: 5 # answers drawn for each image
cross_entropy: 0.0 # the weight of the usual loss on the true answers, which keeps the model near them
