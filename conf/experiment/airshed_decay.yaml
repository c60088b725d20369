# How does the chance of exceeding the SO2 standard depend on the decay rate?
#   python -m runner experiment=airshed_decay
question: How does the chance of exceeding 0.14 ppm depend on the decay rate?
method: simulate
model: |
  dC/dt = u/L*Cin + R/(W*H*L) - (u/L + k)*C
  C(0) = C0
  exposure = time_mean(C)
time: 60
parameters:
  u: {dist: lognormal, median: 2, sigma_log: 1}
  Cin: {dist: lognormal, median: 0.16, sigma_log: 0.12}
  R: {dist: normal, mean: 0.5, sd: 0.5}
  C0: 0.07
  k: 0.3
  W: 4
  H: 5
  L: 4
statistics:
  p_exceed: prob(exposure > 0.14)
N: 100000
hydra:
  sweeper:
    params:
      parameters.k: 0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1
