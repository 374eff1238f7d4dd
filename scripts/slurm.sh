#!/usr/bin/env bash
# One run under SLURM. Before its time limit it saves a checkpoint and is requeued. Submit it from the clone:
#
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 scripts/slurm.sh data=folder data.root=photos
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@180
set -euo pipefail

requeue() {
  scancel --signal=TERM "$SLURM_JOB_ID" # it reaches the tasks, which save and stop, and not this script
  wait $! || scontrol requeue "$SLURM_JOB_ID"
  exit
}
trap requeue USR1

run="runs/slurm_$SLURM_JOB_ID" # a requeued job keeps its id
# Some versions of srun do not take --cpus-per-task from sbatch.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 \
  .venv/bin/imgcls train "trainer=${TRAINER:-ddp}" "trainer.num_nodes=$SLURM_NNODES" \
  "trainer.devices=${SLURM_GPUS_ON_NODE:-$SLURM_NTASKS_PER_NODE}" "run_dir=$run" "resume=$run" "$@" &
wait $! # srun is in the background, or the trap would wait for it
