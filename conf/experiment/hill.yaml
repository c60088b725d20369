# How does blood pressure rise with the dose of phenylbiguanide in five rabbits?
#   python -m runner experiment=hill
# The run cautions that each animal's rows are alike. To generalise to other animals, add
# cluster=Animal; for just these five, cluster=none.
question: How does blood pressure rise with the dose of phenylbiguanide?
method: fit
data: ../../experiments/rabbits.csv
model: |
  BPchange = bottom + (top - bottom) / (1 + 10**(slope * (x50 - log10(Dose))))
  dose50 = 10**x50
parameters:
  bottom: 0
  top: [20, 40]
  x50: [1, 2.5]
  slope: [0.1, 5]
N: 10000
replicates: 20
seed: 1
plot:
  color: Animal
  x_label: Dose (µg)
  y_label: Change in blood pressure (mmHg)
