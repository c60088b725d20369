# @package _global_
# How fast do patients absorb and clear a drug, and how much do they differ?
#   python -m runner experiment=patients
# The records are simulated. patients_target carries the answer forward to new patients.
question: What is the typical clearance, and how much do patients differ?
method: fit
data: ../../experiments/simulated_patients.csv
model: |
  dGut/dt = -ka*Gut
  dC/dt = ka*Gut/V - CL*(weight/70)^0.75/V*C
  Gut(0) = 0
  C(0) = 0
  conc = C
time: hour
events:
  - {where: amt > 0, add: {Gut: amt}}
likelihood: lognormal
parameters:
  ka: {range: [0.3, 10], scale: log}
  CL: {range: [0.3, 30], scale: log}  # at 70 kg
  V: {range: [10, 300], scale: log}
random: {patient: [ka, CL, V]}
plot: {x_label: Time (h), y_label: Plasma level (mg/L)}
