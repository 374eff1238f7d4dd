#!/usr/bin/env bash
# One run over several machines. Start it on each, with its own NODE_RANK. They must share the working folder.
#
#   NODES=2 NODE_RANK=0 MASTER_ADDR=first-machine GPUS=4 scripts/torchrun.sh data=folder data.root=photos
set -euo pipefail
bin="$(dirname "$0")/../.venv/bin"
[ -x "$bin/torchrun" ] && PATH="$bin:$PATH"

exec torchrun --nnodes "${NODES:?}" --node-rank "${NODE_RANK:?}" --nproc-per-node "${GPUS:?}" \
  --master-addr "${MASTER_ADDR:?}" --master-port "${MASTER_PORT:-29500}" \
  -m imgcls train "trainer=${TRAINER:-ddp}" "trainer.num_nodes=$NODES" "trainer.devices=$GPUS" "$@"
