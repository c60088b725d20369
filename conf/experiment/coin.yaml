# @package _global_
# Is this coin fair? The flips are simulated, from a coin that shows heads 60% of the time.
#   python -m runner experiment=coin
# For 50 flips rather than 20, add: data.rows=50
# The table of intervals sets the textbook's basic interval beside the exact one.
question: Is the coin fair?
method: bootstrap
data:
  path: ../../experiments/simulated_coin.csv
  rows: 20
statistics:
  p_heads: mean(heads)
