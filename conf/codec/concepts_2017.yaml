defaults:
  - concepts
  - _self_

order: file
