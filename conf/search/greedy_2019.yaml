defaults:
  - greedy
  - _self_

max_length: 19 # 21 positions with START and END
