"""Inside a SLURM job: whether srun or Lightning starts the ranks."""

import os

from ..errors import UserError

# Under this job name Lightning starts its own ranks, and does not take their number from SLURM_NTASKS.
OWN_RANKS = {"SLURM_JOB_NAME": "bash"}


def fit_to_slurm_job(devices: int | list[int], strategy: str, nodes: int) -> None:
    """See that DDP gets a rank for each device of each machine, or refuse."""
    if "TORCHELASTIC_RUN_ID" in os.environ or os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive"):
        return
    count = devices if isinstance(devices, int) else len(devices)
    is_ddp = strategy.startswith("ddp") or (strategy == "auto" and count * nodes > 1)
    # Only srun sets the first. A batch script is one process, whatever SLURM_NTASKS says.
    tasks, machines = (int(os.environ.get(name, 1)) for name in ("SLURM_STEP_NUM_TASKS", "SLURM_NNODES"))
    if not is_ddp or (tasks, nodes) == (1, 1):
        os.environ.update(OWN_RANKS)
    elif (tasks, machines) != (count * nodes, nodes):
        raise UserError(
            f"This run asks for {count} device(s) on each of {nodes} machine(s), but SLURM started {tasks} task(s) on "
            f"{machines}. Start it with `srun --nodes={nodes} --ntasks-per-node={count}`, as scripts/slurm.sh does, "
            "or change trainer.devices and trainer.num_nodes."
        )
