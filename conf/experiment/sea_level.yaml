# @package _global_
# How fast did the sea rise from 1880 to 2013, given that one year's level is much like the last's?
#   python -m runner experiment=sea_level
# For blocks of residuals, add: scheme=circular (or block, moving), and perhaps block_length=10
question: How fast did the sea rise from 1880 to 2013, in mm a year?
method: bootstrap
data: ../../experiments/sea_level.csv
model: "`GMSL (mm)` = a + rate*(Time - 1950)"
parameters: {a: free, rate: free}
time: Time
plot:
  x_label: Year
  y_label: Global mean sea level (mm)
