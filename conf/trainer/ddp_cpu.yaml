# Two processes on the CPU.
accelerator: cpu
devices: 2
