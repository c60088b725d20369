# @package _global_
_target_: runner.methods.simulate.Simulator
N: 100000
statistics: {}
interval: auto
draws_from: null
nested: false
uncertain: []
sampler: auto
precision: null
max_N: 100000000
correlations: []
sensitivity: []
scenarios: {}
solve: null
solver: auto
dt: null
rtol: 1.0e-6
