# @package _global_
defaults:
  - variable
  - _self_

parameters:
  u: {median: 0.5}
