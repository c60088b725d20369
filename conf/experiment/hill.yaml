# @package _global_
# How does blood pressure rise with the dose of phenylbiguanide in five rabbits?
#   python -m runner experiment=hill
# Each animal has its own plateau and potency. For the textbook's random search of the pooled rows,
# add polish=false; for their exact pooled fit, random=null.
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
random: {Animal: [top, x50]}
N: 10000
replicates: 20
seed: 1
plot:
  color: Animal
  x_label: Dose (µg)
  y_label: Change in blood pressure (mmHg)
