# Every GPU, or every process that torchrun or srun started.
accelerator: gpu
devices: auto
