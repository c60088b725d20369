# @package _global_
# How likely is a river to overtop its levee in a year, when that is far too rare to count?
#   python -m runner experiment=levee
# The draws are steered towards the event by importance sampling. The values are illustrative.
question: What is the yearly chance that the river overtops the levee?
method: simulate
model: |
  depth = (flow / (roughness*width*sqrt(gradient)))^0.6
  level = bed + depth
parameters:
  flow: {dist: gumbel, location: 1000, scale: 500, min: 0}  # the year's peak, m3/s
  roughness: {dist: lognormal, mean: 30, sd: 5}  # Strickler's coefficient
  bed: {dist: triangular, low: 49, mode: 50, high: 51}
  crest: {dist: normal, mean: 59, sd: 0.2}
  width: 300
  gradient: 0.001
statistics:
  p_overtop: prob(level - crest > 0)
N: 100000
