# @package _global_
# What concentration kills half the fish in 96 hours? The data are simulated, with an LC50 of 4.
#   python -m runner experiment=lc50
# The curve is the chance of death, so its ec50 is the LC50, and bottom is the control mortality.
question: What concentration kills half the fish?
method: fit
data: ../../experiments/simulated_mortality.csv
model: dead = hill(conc)
likelihood: binomial
trials: exposed
parameters: {top: 1}
ecx: [10]
compare:
  probit: dead = probit(conc)
  weibull: dead = weibull(conc)
plot:
  x_label: Concentration (mg/L)
  y_label: Share dead at 96 hours
