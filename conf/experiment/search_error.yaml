# @package _global_
# How fast does a plain random search close in on the minimum? In d parameters, as N^(-1/d).
#   python -m runner experiment=search_error
question: How does the search error of a three-parameter fit fall with N?
method: fit
data: ../../experiments/rabbits.csv
model: BPchange = top / (1 + 10**(slope * (x50 - log10(Dose))))
parameters:
  top: [20, 40]
  x50: [1, 2.5]
  slope: [0.1, 5]
polish: false
replicates: 40
hydra:
  sweeper:
    params:
      N: 1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6
