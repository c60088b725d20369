# The defaults that all methods share. method/ holds each method's own.
defaults:
  - _self_
  - method: fit

name: experiment
question: null
data: null
model: []
parameters: {}
events: []
replicates: 1
seed: 0
level: 0.95
time: null
forcing: null
plot: {}

# These change no result.
output_dir: outputs
workers: auto
executor: local
scheduler: null
figures: [png]
