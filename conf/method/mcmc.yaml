# @package _global_
defaults:
  - /observations

_target_: runner.methods.mcmc.PosteriorSampler
N: 40000
search_N: auto
