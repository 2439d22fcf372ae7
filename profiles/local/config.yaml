# The profile of one machine, with or without GPUs. It rarely needs a change; see docs/configuration.md.
# Nothing here makes a result stale, or changes it beyond rounding.
cores: all                  # or the number of cores that the study may use
rerun-incomplete: true      # a job that was interrupted runs again
scheduler: greedy           # Snakemake's quick way of choosing the next jobs

# These are chosen for you. To set one yourself, uncomment its line and the heading above it.
# resources:
#   model_jobs: 1           # the most jobs that hold a model at once; 1 on a GPU, more for small models on a CPU
# default-resources:
#   device: "'cpu'"         # auto | cpu | cuda; with cuda, a model is spread over all visible GPUs
#   batch_size: 1024        # tokens in one forward pass; by default 1024 on a CPU, and 4096 on a GPU
#   recording_mb: 8000      # one job's memory for stored activations; by default 60% of what is free, on a GPU 40%
#   recording_disk_mb: 100000   # disk space for the activations that jobs share in results/.recordings; 0 keeps none
