# For model=tagger: binary cross entropy, summed over concepts and averaged over images.
_target_: medcap.losses.MultiLabelLoss
gamma_positive: 0.0
gamma_negative: 0.0
margin: 0.0
