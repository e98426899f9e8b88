#!/bin/bash
# Trains one run on 2 nodes of 4 GPUs, and goes on from its last checkpoint whenever Slurm requeues it.
# Activate your environment, then:
#   sbatch examples/train.sbatch experiment=cradle_d data=imageclef data.root=DIR
#SBATCH --job-name=medcap
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300

# Five minutes before the time limit, ask the run to save and stop, and then queue this job again.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

# If one task fails or is killed, Slurm ends the rest. After a signal, none leaves until the run is saved.
# The shell runs a trap only while it is in `wait`, which the signal then cuts short.
# Some Slurm versions, such as 22.05, do not pass --cpus-per-task on to srun.
srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" python -m medcap.train trainer=ddp "$@" &
step=$!
wait "$step"
code=$?
if $out_of_time; then
    wait "$step"
    code=$?
    if [ "$code" -ne 0 ]; then
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit "$code"
