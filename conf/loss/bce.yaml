# For model=tagger: binary cross entropy, summed over concepts and averaged over images.
_target_: medcap.losses.MultiLabelLoss
gamma_positive: 0.0 # focal exponents: above 0, easy positives or negatives count less
gamma_negative: 0.0
margin: 0.0 # negatives below this probability do not count
