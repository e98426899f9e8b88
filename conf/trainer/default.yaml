# One GPU when there is one, else the CPU.
accelerator: auto
