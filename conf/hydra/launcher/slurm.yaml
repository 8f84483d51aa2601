defaults:
  - submitit_slurm

partition: null
gpus_per_node: null
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
max_num_timeout: 3 # requeues after the time limit; whether a pre-empted job is requeued depends on the cluster
signal_delay_s: 30
stderr_to_stdout: true
