# @package _global_
# Given the monitor readings, how often will SO2 exceed 0.14 ppm, and how sure can we be of that?
#   python -m runner experiment=airshed_forecast
# The weather varies from hour to hour (inner draws); k and R are fixed but unknown (outer draws).
defaults:
  - /box: airshed
  - /weather: variable
  - _self_

question: Given the readings, how likely is the hourly mean of SO2 to exceed 0.14 ppm?
method: simulate
draws_from: airshed_calibration.yaml
nested: true
N: 32768
