# @package _global_
# How often does the hourly mean of SO2 in a box of air exceed the 0.14 ppm standard?
#   python -m runner experiment=airshed
# For the textbook recipe, add: solver=euler dt=0.01 interval=wald N=1000
# For light winds, add: weather=calm
defaults:
  - /box: airshed
  - /weather: variable
  - _self_

question: How likely is the hourly mean of SO2 to exceed 0.14 ppm?
method: simulate
parameters:
  R: {dist: normal, mean: 0.5, sd: 0.5}  # net emission
  k: 0.3  # decay rate
statistics:
  p95: quantile(exposure, 0.95)
N: 100000
