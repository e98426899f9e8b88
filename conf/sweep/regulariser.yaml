# @package _global_
# An Optuna search over the attention regulariser's weights. It needs the 'optuna' extra.
# To keep its trials for a later sweep, add hydra.sweeper.storage=sqlite:///trials.db hydra.sweeper.study_name=NAME.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    n_trials: 30
    n_jobs: 1 # trials proposed together; raise it with a launcher that runs them side by side
    sampler:
      seed: 0
    params:
      loss.lambda1: tag(log, interval(0.001, 10.0))
      loss.lambda2: tag(log, interval(0.001, 10.0))
      loss.lambda3: tag(log, interval(0.001, 10.0))
