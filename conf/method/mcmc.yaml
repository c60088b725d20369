# @package _global_
defaults:
  - /observations

_target_: runner.methods.mcmc.PosteriorSampler
N: 40000
likelihood: normal
df: 4
trials: null
search_N: auto
