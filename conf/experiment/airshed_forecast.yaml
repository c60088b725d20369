# Given the monitor readings, how often will SO2 exceed 0.14 ppm, and how sure can we be of that?
#   python -m runner experiment=airshed_forecast
# The weather varies from hour to hour (inner draws); k and R are fixed but unknown (outer draws).
question: Given the readings, how likely is the hourly mean of SO2 to exceed 0.14 ppm?
method: simulate
draws_from: airshed_calibration.yaml
nested: true
model: |
  dC/dt = u/L*Cin + R/(W*H*L) - (u/L + k)*C
  C(0) = 0.07
  exposure = time_mean(C)
time: 60
parameters:
  u: {dist: lognormal, median: 2, sigma_log: 1}
  Cin: {dist: lognormal, median: 0.16, sigma_log: 0.12}
  W: 4
  H: 5
  L: 4
statistics:
  p_exceed: prob(exposure > 0.14)
N: 32768
