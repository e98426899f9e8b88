# No augmentation, which is the default outside the 2017 runs.
