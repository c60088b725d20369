# @package _global_
defaults:
  - /observations

_target_: runner.methods.bootstrap.Bootstrapper
N: 9999
statistics: {}
interval: auto
scheme: auto
block_length: auto
detrend: auto
strata: []
paired: auto
distribution: null
check_coverage: 0
search_N: auto
