# @package _global_
# How many more hours a week do students party for each drink? The data are simulated.
#   python -m runner experiment=linear
# For the plain random search, narrowed twice, add: polish=false rounds=2
question: How do party hours rise with drinks per week?
method: fit
data: ../../experiments/simulated_survey.csv
model: partyHr = a + b*drinks
parameters:
  a: [0, 5]
  b: [0, 1]
N: 10000
replicates: 20
