# One machine, with or without GPUs. Nothing here makes a result stale, or changes it beyond rounding.
cores: all
resources:
  model_jobs: 1             # jobs that hold a model at the same time; they divide the free memory
rerun-incomplete: true
scheduler: greedy

# To override the engine's choices:
# default-resources:
#   device: "'cpu'"         # auto | cpu | cuda; with cuda, a model is spread over all visible GPUs
#   batch_size: 1024        # tokens in one forward pass (4096 on a GPU)
#   recording_mb: 8000      # one job's memory for recordings (60% of what is free; on a GPU, 40%)
#   recording_disk_mb: 100000   # disk for the recordings that jobs share (at most half of what is free); 0 keeps none
