"""What can be known of the GPU paths on any machine. Fake CUDA tensors have shapes and devices, but no values."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock, patch

import pytest
import timm
import torch
from helpers import class_folders, cli, quick, refused, train
from hydra.utils import instantiate
from pytorch_lightning import Trainer
from pytorch_lightning.loops import _FitLoop
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.trainer.states import RunningStage
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from imgcls.commands.train import build_module
from imgcls.config import resolve
from imgcls.config.compose import compose_jobs
from imgcls.config.groups import groups
from imgcls.data.batching.on_device import CopyAheadLoader
from imgcls.data.folder import FolderDataModule
from imgcls.errors import UserError
from imgcls.models import module as module_file
from imgcls.models import parallel
from imgcls.models.classifier import TIMM_NET, Classifier, Network
from imgcls.models.module import ClassifierModule
from imgcls.models.sizing import step_memory
from imgcls.spec import DataSpec, InputColumn, Preprocess
from imgcls.tasks.batch import Batch
from imgcls.tasks.input_columns import as_inputs
from imgcls.tasks.targets import Tasks
from imgcls.training.devices import configure_lightning
from imgcls.training.distil import DistilModule
from imgcls.training.ema import Ema
from imgcls.training.frozen_cache import FrozenCache
from imgcls.training.graphs.recording import capture
from imgcls.training.guards import StopOnNan

LABELS = {
    "multiclass": ["a", "b", "c", "a"],
    "binary": ["a", "b", "b", "a"],
    "ordinal": ["a", "b", "c", "a"],
    "targets": ["a", "b", "b", "a"],
    "multilabel": ["a", "a b", "c", ""],
    "regression": ["1", "2.5", "3", "0"],
}
_KEYS = ["model=small_cnn", "data.image_size=[8,8]", "trainer.precision=32-true", "optimizer.lr=0.1"]
needs_cuda_build = pytest.mark.skipif(
    torch.version.cuda is None or torch.__version__ < "2.10",  # older ones ask the driver even for a fake tensor
    reason="needs a recent CUDA build of torch, but no GPU",
)


class FakeGpu(TorchDispatchMode):
    """Runs what involves CUDA on fake tensors, which raise if a value is read or a CPU tensor is mixed in."""

    def __init__(self, copies_back=None):
        super().__init__()
        self.copies_back = copies_back  # makes the result of a copy to the CPU that does not block
        self.fake = FakeTensorMode(allow_non_fake_inputs=True)

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        from_gpu = any(isinstance(argument, FakeTensor) for argument in tree_leaves(arguments))
        if not (from_gpu or "cuda" in str(keywords.get("device"))):
            return function(*arguments, **keywords)
        if self.copies_back and function is torch.ops.aten.copy_.default and arguments[0].is_cpu and arguments[2:]:
            return arguments[0]
        if self.copies_back and keywords.get("non_blocking") and str(keywords.get("device")) == "cpu":
            return self.copies_back(arguments[0].shape, dtype=arguments[0].dtype)
        with self.fake:
            result = function(*arguments, **keywords)
        assert not getattr(result, "is_cpu", False), f"{function} copies to the CPU, and so waits for the device"
        return result


def move(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cuda:0")


@contextmanager
def on_fake_gpu(module, copies_back=None):
    mode = FakeGpu(copies_back)
    with mode.fake:  # which lets torch name a GPU that is not there
        for layer in module.modules():  # Module.to cannot swap real tensors for fake ones
            for tensors in (layer._parameters, layer._buffers):
                tensors.update({name: move(tensor) for name, tensor in tensors.items() if tensor is not None})
    with patch.object(torch.cuda, "_lazy_init"), patch.object(torch.Tensor, "pin_memory", lambda self: self), mode:
        yield


def build(task_name, *words):
    """The module and the augmentation that the command would make, and a batch."""
    (cfg,) = compose_jobs("train", [*_KEYS, *words])
    classes = () if task_name == "regression" else tuple(sorted(set(" ".join(LABELS[task_name]).split())))
    spec, labels = DataSpec(task_name, classes), [tuple(cell.split()) for cell in LABELS[task_name]]
    if task_name == "targets":
        columns = {"grade": DataSpec("ordinal", classes), "size": DataSpec("regression", ())}
        spec = DataSpec(task_name, (), targets=columns, inputs=(InputColumn("age"), InputColumn("site", ("x", "y"))))
    task = Tasks(spec)
    targets = task.encode({"": labels, "grade": labels, "size": [("1",)] * 4})
    cfg.data.can_flip = True
    augmentation, preprocess = instantiate(cfg.augment, _convert_="all"), Preprocess((8, 8))
    prepared = SimpleNamespace(
        tasks=task,
        targets=targets,
        count=lambda _: 4,
        indices=lambda _: torch.arange(4),
        can_flip=True,
        preprocess=preprocess,
    )
    data = SimpleNamespace(prepared=prepared, augmentation=augmentation)
    net = torch.nn.Sequential(
        torch.nn.Conv2d(3, 2, 3), torch.nn.BatchNorm2d(2), torch.nn.Flatten(), torch.nn.Linear(72, task.outputs)
    )
    cfg.model.update(frozen=[], head_lr_scale=1.0)
    resolve.resolve_from_data(cfg, data)
    module = build_module(cfg, Classifier(Network(""), task.spec, preprocess, net), data)
    module.trainer = SimpleNamespace(optimizers=[SimpleNamespace(param_groups=[{"lr": 0.1}])], global_step=0)
    side = 8 if cfg.record.choices.augment in ("none", "kaggle", "mirror") else 10
    return module, augmentation, Batch(torch.zeros(4, 3, side, side, dtype=torch.uint8), targets, torch.arange(4))


def step_on_fake_gpu(module, augmentation, batch):
    with on_fake_gpu(module):
        inputs = as_inputs(module.task.spec.inputs, move(torch.zeros(4, 2)))
        batch = Batch(*map(move, batch[:3]), inputs=inputs)
        batch = batch._replace(images=augmentation.per_batch(batch.images, (8, 8)))
        for _ in range(3):  # so that the buffers of results grow
            assert module.training_step(batch, 0).is_cuda
        module.eval().validation_step(batch, 0)
        assert module.predict_step(batch, 0).is_cuda


def losses_and_tasks():
    for loss in groups()["loss"]:
        (cfg,) = compose_jobs("train", [f"loss={loss}"])
        for task in cfg.loss.get("tasks", LABELS):
            yield (
                task,
                [
                    f"loss={loss}",
                    *["loss.class_weights=balanced"] * ("class_weights" in cfg.loss and task != "regression"),
                ],
            )


@needs_cuda_build
def test_no_step_of_any_loss_or_task_uses_the_cpu_or_waits():
    for task, words in losses_and_tasks():
        step_on_fake_gpu(*build(task, *words))


@needs_cuda_build
@pytest.mark.parametrize(
    "keys",
    [
        *(f"augment={name}" for name in groups()["augment"]),
        "augment.shift=0.1",
        "mixing.mixup=0.3",
        "mixing.cutmix=1.0",
    ],
)
def test_no_augmentation_uses_the_cpu_or_waits(keys):
    step_on_fake_gpu(*build("multiclass", keys))


@needs_cuda_build
def test_no_step_of_distillation_uses_the_cpu_or_waits(photos, trained):
    data = FolderDataModule(photos, image_size=8)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 3))
    module = DistilModule.for_data(data, net, teacher=trained, unlabelled=class_folders("more", seed=7))
    Trainer(max_steps=1, accelerator="cpu", logger=False, enable_checkpointing=False).fit(
        module, data
    )  # which asks the teacher
    batch = next(iter(data.train_dataloader()))
    module._device = torch.device("cuda:0")
    with on_fake_gpu(module):
        for name in ("answer_rows", "soft_targets", "embeddings"):  # `on_train_start` puts these on the device
            setattr(module, name, move(getattr(module, name)))
        assert module.train().training_step(data.for_training(Batch(*map(move, batch[:3]))), 0).is_cuda
    assert len(module.unlabelled_rows)


@needs_cuda_build
@pytest.mark.parametrize("ranks", [1, 2])
def test_no_whole_step_waits_with_the_real_callbacks(data, ranks, monkeypatch):
    """The run is real up to its first step. Then its module, pixels and cached features move to the fake GPU."""
    waits, steps = [], []

    class Event:
        def record(self):
            self.step = len(steps)

        def synchronize(self):
            waits.append((self.step, len(steps)))

    def fake_steps(loop):
        trainer = loop.trainer
        module, source = trainer.lightning_module, trainer.datamodule
        dataset, features = (
            trainer.train_dataloader.dataset,
            next(each for each in trainer.callbacks if isinstance(each, FrozenCache)),
        )
        module.trainer.state.stage = RunningStage.TRAINING
        trainer._logger_connector.on_batch_start(None)
        for callback in trainer.callbacks:
            callback.on_train_epoch_start(trainer, module)
        module._device = torch.device("cuda:0")
        monkeypatch.setattr(torch.cuda, "Event", Event)
        monkeypatch.setattr(type(trainer), "world_size", ranks)
        monkeypatch.setattr(parallel, "distributed", Mock(is_initialized=lambda: ranks > 1))
        with on_fake_gpu(module, copies_back=torch.zeros):
            for rows in (dataset.on_device, features.on_device):
                rows.values = move(rows.values)
            for name in ("checksums", "factors", "all_known_on_device"):
                setattr(features, name, move(getattr(features, name)))
            for index, plan in enumerate(trainer.train_dataloader.sampler):
                batch = source.on_after_batch_transfer(dataset[plan], 0)
                features.on_train_batch_start(trainer, module, batch, index + 1)  # an epoch's first may wait
                assert module.classifier.cached.values.is_cuda
                outputs = {"loss": module.training_step(batch, index)}
                for callback in trainer.callbacks:
                    callback.on_train_batch_end(trainer, module, outputs, batch, index)
                steps.append(index)
        raise UserError("Stopped here.")

    torch.save(timm.create_model("test_vit").state_dict(), "vit.pth")
    vit = ["model=dinov2_small", "model.name=test_vit", "model.pretrained=vit.pth", "data.image_size=32"]
    monkeypatch.setattr(_FitLoop, "advance", fake_steps)
    monkeypatch.setattr(Trainer, "_teardown", lambda _: None)  # fake tensors cannot move back
    assert "Stopped here." in cli("train", *quick(*data, *vit, "data.on_device=true"), "run_dir=run", status=2)
    assert len(steps) == 5
    assert waits == ([(step, step + 1) for step in range(4)] if ranks > 1 else [])  # only for the step before


def test_distillation_spreads_its_batches_under_dp(photos, trained, monkeypatch):
    calls, data = [], FolderDataModule(photos, image_size=8, batch_size=4)
    monkeypatch.setattr(module_file, "data_parallel", lambda net, images, *_: calls.append(len(images)) or net(images))
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 3))
    module = DistilModule.for_data(data, net, teacher=trained, parallel_gpus=[0, 1])
    Trainer(max_steps=2, accelerator="cpu", limit_val_batches=0, barebones=True).fit(module, data)
    assert calls == [8, 8]


def test_batches_that_are_copied_ahead_keep_their_order(monkeypatch):
    monkeypatch.setattr(torch, "cuda", MagicMock())
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda *_: None)
    batches = [Batch(torch.full((1,), number), None, None) for number in range(4)]
    loader = CopyAheadLoader(batches, batch_size=None, collate_fn=lambda batch: batch, device=torch.device("cpu"))
    assert [batch.images.item() for batch in loader] == [0, 1, 2, 3]
    assert torch.cuda.current_stream().wait_event.call_count == 4


@needs_cuda_build
def test_the_moving_average_does_not_wait():
    module, ema = build("multiclass")[0], Ema()
    module._device = torch.device("cuda:0")
    with on_fake_gpu(module):
        ema.on_train_epoch_start(module.trainer, module)
        ema.on_train_batch_end(SimpleNamespace(global_step=1))
        ema.on_validation_start()
    assert all(tensor.is_cuda for tensor in ema.spare)


@needs_cuda_build
@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda loss: loss * torch.ones(1), RuntimeError),
        (lambda loss: loss * loss.item(), DataDependentOutputException),
        (lambda loss: loss.cpu(), AssertionError),
    ],
)
def test_those_checks_can_fail(fault, error):
    module, *rest = build("multiclass")
    module.loss.register_forward_hook(lambda _, __, loss: fault(loss))
    with pytest.raises(error):
        step_on_fake_gpu(module, *rest)


@needs_cuda_build
@pytest.mark.skipif(torch.cuda.device_count() > 0, reason="needs a machine on which CUDA cannot start")
def test_a_gpu_that_is_counted_but_does_not_work_names_the_build_to_install(data, trained, photos, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for words in (["trainer=default"], ["trainer=gpu", "-m", "seed=1,2"]):
        assert "make setup TORCH=cu126" in refused(*data, *words, "trainer.precision=auto")
    assert "device=cpu" in cli("predict", f"checkpoint={trained}", f"input={photos}", status=2)


def test_ddp_on_gpus_uses_gloo_where_there_is_no_nccl(monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    with patch.dict(torch.distributed.Backend.default_device_backend_map):
        configure_lightning("cuda")
        strategy = DDPStrategy(parallel_devices=[torch.device("cuda:0")])
        assert strategy._get_process_group_backend() == "gloo"


@pytest.mark.parametrize(("device", "non_blocking"), [("mps", False), ("cuda", True)])
def test_copies_block_on_apples_gpus(photos, device, non_blocking):
    """There a copy that does not block can deliver garbage."""
    copies = []

    class NoteCopies(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            if function not in (torch.Tensor.to, torch.Tensor.copy_):
                return function(*arguments, **(keywords or {}))
            copies.append((keywords or {}).get("non_blocking", False))
            return arguments[0]

    guard, batch = StopOnNan(), Batch(*torch.zeros(3, 2))
    guard.latest = torch.zeros(())
    with NoteCopies():
        FolderDataModule(photos).transfer_batch_to_device(batch, torch.device(device), 0)
        guard.on_train_batch_end(None, SimpleNamespace(device=torch.device(device)), {"loss": guard.latest}, batch, 0)
    assert copies == [non_blocking] * 4


def test_the_rate_finder_spreads_its_batches_under_dp(data, monkeypatch):
    calls = []
    monkeypatch.setattr(resolve, "parallel_gpus", lambda _: [0, 1])
    monkeypatch.setattr("imgcls.commands.train.parallel_gpus", lambda _: [0, 1])
    monkeypatch.setattr(module_file, "data_parallel", lambda net, images, *_: calls.append(len(images)) or net(images))
    monkeypatch.setattr(ClassifierModule, "on_fit_start", partial(calls.append, "fit"))
    train(*data, "optimizer.lr=find", "data.batch_size=4")
    assert calls.index("fit") > 10
    assert calls[0] == 8


@pytest.mark.parametrize("head_only", [True, False])
def test_the_memory_of_a_step_is_not_underestimated(head_only):
    spec, preprocess = DataSpec("multiclass", ("a", "b")), Preprocess((128, 128))
    classifier = Classifier(Network(TIMM_NET, {"name": "resnet18"}), spec, preprocess)
    classifier.freeze([], head_only)

    def peak(images):
        with torch.profiler.profile(profile_memory=True, activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            classifier(torch.zeros(images, 3, 128, 128, dtype=torch.uint8))
        events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
        return torch.tensor([event.nbytes() for event in events if event.name() == "[memory]"]).cumsum(0).max()

    measured = (peak(16) - peak(8)) / 8
    assert measured <= step_memory(classifier, torch.device("cpu"))[1] <= 2.5 * measured


def test_a_capture_lets_other_threads_use_the_gpu(monkeypatch):
    """A loader's pinning thread does, and torch's default mode would take that for a fault."""
    monkeypatch.setattr(torch, "cuda", MagicMock())
    forward, result = capture(lambda: 7)
    capture(lambda: 8, after=forward)
    assert result == 7
    calls = torch.cuda.graph.call_args_list
    assert [call.kwargs["capture_error_mode"] for call in calls] == ["thread_local"] * 2
    assert [call.args[1] for call in calls] == [None, forward.pool()]
