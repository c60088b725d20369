# @package _global_
# On 150 mg twice a day, what share of new patients stay above 2 mg/L, and how sure is that?
#   python -m runner experiment=patients_target
# Patients differ (inner draws); what is typical, and by how much they differ, is uncertain (outer).
question: On 150 mg every 12 hours, what share of patients have a trough above 2 mg/L?
method: simulate
draws_from: patients.yaml
nested: 200
model: |
  dGut/dt = -ka*Gut
  dC/dt = ka*Gut/V - CL*(weight/70)^0.75/V*C
  Gut(0) = 0
  C(0) = 0
  trough = final(C)
time: 96
events:
  - {every: 12, add: {Gut: dose}}
parameters:
  dose: 150
  weight: {dist: normal, mean: 72, sd: 12, min: 40}
statistics:
  above_target: prob(trough > 2)
N: 2048
