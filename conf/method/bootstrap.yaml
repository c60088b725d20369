# @package _global_
defaults:
  - /observations

_target_: runner.methods.bootstrap.Bootstrapper
N: 9999
statistics: {}
interval: auto
scheme: auto
block_length: auto
season: null
detrend: auto
strata: []
paired: auto
distribution: null
threshold: null
per_year: null
check_coverage: 0
search_N: auto
