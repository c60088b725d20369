# @package _global_
# How does the chance of exceeding the SO2 standard depend on the decay rate?
#   python -m runner experiment=airshed_decay
defaults:
  - airshed
  - _self_

question: How does the chance of exceeding 0.14 ppm depend on the decay rate?
statistics: {p95: null}
hydra:
  sweeper:
    params:
      parameters.k: 0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1
