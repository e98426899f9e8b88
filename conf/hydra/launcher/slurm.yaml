# Each job of a sweep becomes one element of a Slurm array. It needs the 'slurm' extra.
# For several GPUs to a job, add trainer=ddp and set gpus_per_node; tasks_per_node follows it.
defaults:
  - submitit_slurm

timeout_min: 720
gpus_per_node: 1
tasks_per_node: ${.gpus_per_node}
cpus_per_task: 8
mem_gb: 32
max_num_timeout: 5 # times that a job may be requeued at its time limit, to go on from its last checkpoint
