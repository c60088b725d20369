# @package _global_
# An hour of unknown weather over the box, and the mean concentration in it.
model: |
  ${balance}
  exposure = time_mean(C)
time: 60
parameters:
  u: {dist: lognormal, median: 2, sigma_log: 1}  # wind speed
  Cin: {dist: lognormal, median: 0.16, sigma_log: 0.12}  # concentration in the inflow
  C0: 0.07
statistics:
  p_exceed: prob(exposure > 0.14)
