defaults:
  - bce
  - _self_

gamma_negative: 4.0 # easy negatives count less
margin: 0.05 # and those below this probability not at all
