# @package _global_
# What do three days of monitor readings say about the airshed's decay and emission?
#   python -m runner experiment=airshed_calibration
# The readings are simulated, with k = 0.3 and R = 0.5. airshed_forecast carries the answer forward.
defaults:
  - /box: airshed
  - _self_

question: What are the airshed's decay rate and emission?
method: mcmc
data: ../../experiments/simulated_monitor.csv
time: minute  # u, Cin and C0 are columns, constant within each day
parameters:
  k: [0, 2]
  R: [-2, 4]
plot: {color: day}
