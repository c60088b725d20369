# @package _global_
defaults:
  - /observations

_target_: runner.methods.fit.Fitter
N: auto
interval: auto
polish: true
rounds: 0
search_error: dimension
reference: null
compare: {}
unknowns: {}
unknown_rows: null
