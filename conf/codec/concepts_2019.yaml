defaults:
  - concepts
  - _self_

order: file
max_concepts: 19
