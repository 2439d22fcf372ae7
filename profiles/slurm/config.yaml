# A Slurm cluster; docs/clusters.md starts with a check of its GPUs.
# Nothing here makes a result stale, or changes it beyond rounding.
default-resources:
  # ---- Your site. Keep both pairs of quotes; "''" leaves the choice to the cluster. ----
  slurm_account: "''"
  slurm_partition: "''"     # for jobs without a GPU
  gpu_partition: "''"       # for jobs with GPUs, if it is another
  gpu_account: "''"         # likewise
  gpu_qos: "''"             # for jobs with GPUs alone
  gpu_constraint: "''"      # likewise; often a feature such as a100_80gb tells the cards apart
  gpu_name: "'a100'"        # as in --gres=gpu:a100:1; "''" if your GPUs have no type names
  gpu_memory_gb: 80         # of one card, such as 40 or 80
  gpu_limit: 4              # the cards of one node; a job never spans nodes
  gpu_hours: 24             # the longest that a job with GPUs may ask for
  # recording_disk_mb: 0    # for the recordings that jobs share in results/.recordings; 0 suits a slow disk or a small quota
  # ---------------------------------------------------------------------------------------
  # Jobs without a GPU. The others get their memory and time from the model's size.
  mem_mb: 6000 * attempt
  runtime: 30 * attempt
  disk_mb: 1000             # or Snakemake would measure every job's input files

executor: slurm
jobs: 64                    # in the queue at a time
retries: 2
slurm-requeue: true         # a preempted job comes back, and DAS resumes
keep-going: true
rerun-incomplete: true
latency-wait: 60            # seconds for a node's files to show on a shared disk
scheduler: greedy
