# Plain cross entropy, averaged over tokens.
defaults:
  - no_alpha
  - _self_

per: token
