#!/usr/bin/env bash
# One run under SLURM. At its time limit it is requeued, and resumes. Submit it from the clone:
#
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 scripts/slurm.sh data=folder data.root=photos
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
run="runs/slurm_$SLURM_JOB_ID" # a requeued job keeps its id
srun .venv/bin/imgcls train "trainer=${TRAINER:-ddp}" "trainer.num_nodes=$SLURM_NNODES" \
  "trainer.devices=$SLURM_NTASKS_PER_NODE" "run_dir=$run" "resume=$run" "$@" &
wait $! # in the background, or the trap would wait for it
