# How often does the hourly mean of SO2 in a box of air exceed the 0.14 ppm standard?
#   python -m runner experiment=airshed
# For the textbook recipe, add: solver=euler dt=0.01 interval=wald N=1000
# This is a teaching example: its numbers are used as given, though their units are inconsistent.
question: How likely is the hourly mean of SO2 to exceed 0.14 ppm?
method: simulate
model: |
  dC/dt = u/L*Cin + R/(W*H*L) - (u/L + k)*C
  C(0) = C0
  exposure = time_mean(C)
time: 60
parameters:
  u: {dist: lognormal, median: 2, sigma_log: 1}  # wind speed
  Cin: {dist: lognormal, median: 0.16, sigma_log: 0.12}  # concentration in the inflow
  R: {dist: normal, mean: 0.5, sd: 0.5}  # net emission
  C0: 0.07
  k: 0.3  # decay rate
  W: 4
  H: 5
  L: 4
statistics:
  p_exceed: prob(exposure > 0.14)
  p95: quantile(exposure, 0.95)
N: 100000
