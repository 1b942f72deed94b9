# `snakemake --profile slurm`. Account, partitions and the GPU request are set in config/config.yaml.
executor: slurm
jobs: 50
local-cores: 1
retries: 2
latency-wait: 30
# The default, sacct, hangs without accounting, and after a job is cancelled.
slurm-status-command: squeue
# Jobs are short. The plugin waits longer by itself while none finishes.
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
