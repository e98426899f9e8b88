# @package _global_
# The 2019 paper's models A to F. Add seed=0,1,2 for a spread.
hydra:
  sweeper:
    params:
      experiment: cradle_a,cradle_b,cradle_c,cradle_d,cradle_e,cradle_f
