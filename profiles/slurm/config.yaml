# The profile of a Slurm cluster. Fill in the lines between the dashes; docs/clusters.md has all the steps.
# Nothing here makes a result stale, or changes it beyond rounding.
default-resources:
  # ---- Your site. Keep both pairs of quotes; "''" leaves the choice to the cluster. ----
  slurm_account: "''"       # the account that jobs are charged to
  slurm_partition: "''"     # the partition for jobs without a GPU
  gpu_partition: "''"       # the partition for jobs with GPUs, if it is another
  gpu_account: "''"         # the account for jobs with GPUs, if it is another
  gpu_qos: "''"             # the --qos of jobs with GPUs
  gpu_constraint: "''"      # their --constraint; often a feature such as a100_80gb tells the cards apart
  gpu_name: "'a100'"        # the cards' type, as in --gres=gpu:a100:1; "''" if your GPUs have no type names
  gpu_memory_gb: 80         # the memory of one card, such as 40 or 80
  gpu_limit: 4              # the cards of one node; a job never spans nodes
  gpu_hours: 24             # the longest time that a job with GPUs may ask for
  # recording_disk_mb: 0    # disk space for results/.recordings, which jobs share; 0 suits a slow disk or small quota
  # ---------------------------------------------------------------------------------------
  # These are for jobs without a GPU. The others get their memory and time from the model's size.
  mem_mb: 6000 * attempt    # megabytes; `attempt` is 1, and 2 or 3 on a retry
  runtime: 30 * attempt     # minutes
  disk_mb: 1000             # without this, Snakemake would measure every job's input files

executor: slurm             # jobs are submitted with sbatch
jobs: 64                    # the most jobs in the queue at a time
max-threads: 8              # the cores of a job with GPUs; lower it if your site allows fewer for one card
retries: 2                  # how often a failed job is tried again, with more memory and time
slurm-requeue: true         # a preempted job comes back, and DAS resumes
keep-going: true            # the other jobs go on after one has failed
rerun-incomplete: true      # a job that was interrupted runs again
latency-wait: 60            # seconds to wait for a node's files to show on a shared disk
scheduler: greedy           # Snakemake's quick way of choosing the next jobs
