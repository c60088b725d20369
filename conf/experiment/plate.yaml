# @package _global_
# Which compounds on two assay plates inhibit, and how potently? The data are simulated.
#   python -m runner experiment=plate
question: How potent is each compound, beside the reference?
method: fit
data: ../../experiments/simulated_plate.csv
model: signal = hill(dose)
group: compound
normalize:
  by: plate
  zero: compound == "blank"
  hundred: compound == "vehicle"
reference: reference
ecx: []
plot:
  x_label: Dose (M)
  y_label: Signal (% of vehicle)
