# @package _global_
# How does the Hill slope change the shape of a dose-response curve?
#   python -m runner experiment=hill_shapes
# The answer is the first figure. The statistics give the share of the 14 decades of dose over
# which each curve is between 10% and 90% of its rise.
question: How does the Hill slope change the shape of a dose-response curve?
method: simulate
model: |
  rise = 1 / (1 + 10**(-slope*x))
  response = bottom + (1 - bottom)*rise
parameters:
  x: [-7, 7]
  slope: {dist: choice, values: [0.2, 0.5, 1, 2]}
  bottom: 0.1
statistics:
  shallow: prob(0.1 < rise < 0.9, where=slope == 0.2)
  steep: prob(0.1 < rise < 0.9, where=slope == 2)
N: 16384
plot:
  x: x
  y: response
  color: slope
  x_label: log10(dose / dose50)
  y_label: Response / top
