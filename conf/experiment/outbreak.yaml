# @package _global_
# Will an outbreak exceed hospital capacity, what drives that, and how much distancing prevents it?
#   python -m runner experiment=outbreak
# A nonlinear ODE with a switch in time. The parameter values are illustrative.
question: Will the outbreak's peak exceed the capacity of 8% of the population?
method: simulate
model: |
  contact = R0/duration * where(t >= 20, 1 - distancing, 1)
  dS/dt = -contact*S*I
  dI/dt = contact*S*I - I/duration
  S(0) = 1 - seeded
  I(0) = seeded
  peak = time_max(I)
  attack_rate = 1 - final(S)
  early_burden = integral(where(t < 40, I, 0))
time: 200
parameters:
  R0: {dist: lognormal, quantiles: {0.05: 1.5, 0.95: 2.8}}
  duration: {dist: pert, low: 4, mode: 6, high: 10}
  seeded: {dist: loguniform, low: 1e-5, high: 1e-4}
  distancing: 0.1
statistics:
  p_overload: prob(peak > 0.08)
  mean_attack_rate: mean(attack_rate)
scenarios:
  moderate: {distancing: 0.25}
  strict: {distancing: 0.4}
sensitivity: [peak, early_burden]
solve: {parameter: distancing, statistic: p_overload, target: 0.05, range: [0, 0.8]}
N: 4096
