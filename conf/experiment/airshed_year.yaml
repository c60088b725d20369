# @package _global_
# On how many days a year does a box of air exceed a daily limit, and what cut would meet the standard?
#   python -m runner experiment=airshed_year
# The weather table is simulated. Each draw builds its own year from two-day spells of the same season.
question: How likely are more than 7 days a year above 30 µg/m³, and what emission cut makes that 5%?
method: simulate
data: ../../experiments/simulated_weather.csv
forcing: {time: hour, interpolation: step, resample: {block: 48, within: 720}}
model: |
  dC/dt = (1 - cut)*q + 0.18*wind*(Cb - C) - k*C
  C(0) = Cb
  daily = period_mean(C, 24)
  bad_days = count_periods(daily > 30)
  fourth_highest = nth_highest(period_max(period_mean(C, 1), 24), 4)
time: 8760
parameters:
  q: {dist: lognormal, median: 6, sigma_log: 0.3, every: 1, autocorrelation: 0.8}  # emission
  cut: 0  # the share of it that is avoided
  Cb: 8  # background
  k: 0.02  # decay rate
statistics:
  exceedance_days: mean(bad_days)
  p_breach: prob(bad_days > 7)
solve: {parameter: cut, statistic: p_breach, target: 0.05, range: [0, 0.6]}
N: 2048
