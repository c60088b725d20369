# What do three days of monitor readings say about the airshed's decay and emission?
#   python -m runner experiment=airshed_calibration
# The readings are simulated, with k = 0.3 and R = 0.5. airshed_forecast carries the answer forward.
question: What are the airshed's decay rate and emission?
method: mcmc
data: ../../experiments/simulated_monitor.csv
model: |
  dC/dt = u/L*Cin + R/(W*H*L) - (u/L + k)*C
  C(0) = C0
time: minute  # u, Cin and C0 are columns, constant within each day
parameters:
  k: [0, 2]
  R: [-2, 4]
  W: 4
  H: 5
  L: 4
plot: {color: day}
