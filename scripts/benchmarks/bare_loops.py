"""The two bare loops of `make gpu-check`. Both step on one batch that is already on the device, with no augmentation."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from race import EPOCHS
from torch import nn

from imgcls.models.accelerators import AUTOCAST_TYPES
from imgcls.models.checkpoint import load_classifier


def bare_rate(checkpoint: Path, frozen: list[str], batch_size: int, steps: int, as_graph: bool) -> float:
    """Images a second for the run's own network. `as_graph` replays forward, backward and optimiser as one graph."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = load_classifier(checkpoint).to(device, memory_format=torch.channels_last).train()
    model.freeze(frozen, head_only=False)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-5, fused=True, capturable=as_graph)
    images = torch.rand(batch_size, *model.preprocess.input_shape, device=device)
    labels, dtype = torch.zeros(batch_size, dtype=torch.long, device=device), AUTOCAST_TYPES[model.precision]

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, dtype, enabled=dtype is not None, cache_enabled=not as_graph):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()

    run, seconds = record(step) if as_graph else step, []
    for _ in range(EPOCHS):
        started = time.perf_counter()
        for _ in range(steps):
            run()
        trained[0].sum().item()  # waits for the device
        seconds.append(time.perf_counter() - started)
    return steps * batch_size / min(seconds)


def record(step: Callable[[], None]) -> Callable[[], None]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # torch asks for a few steps on another stream first
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step()
    return graph.replay
