# What a Hydra launcher sees of a sweep: only the job's number. The plan is in the sweep's folder.
defaults:
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none
  - _self_

job: 0

hydra:
  output_subdir: null
  job:
    chdir: false
