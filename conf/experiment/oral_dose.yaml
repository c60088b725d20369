# @package _global_
# How fast is a drug absorbed and cleared? The plasma levels are simulated, with 10% error.
#   python -m runner experiment=oral_dose
# For the posterior instead, add: method=mcmc
question: How fast is the drug absorbed and cleared?
method: fit
data: ../../experiments/simulated_plasma.csv
model: |
  dGut/dt = -ka*Gut
  dBody/dt = ka*Gut - clearance/volume*Body
  Gut(0) = dose
  Body(0) = 0
  log(conc) = log(Body/volume)
  half_life = log(2)*volume/clearance
time: hour
parameters:
  ka: [0.3, 5]
  clearance: [0.5, 10]
  volume: [10, 100]
plot: {color: dose}
