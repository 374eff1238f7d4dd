import io
import json
import shlex
import subprocess
import sys
import weakref
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from helpers import assert_same_run, class_folders, cli, log_of, metrics, quick, refused, rows, train, weights, write

import imgcls
from imgcls.commands.cli import main
from imgcls.data.batching import loaders
from imgcls.data.folder import FolderDataModule
from imgcls.evaluation.step_results import StepResults
from imgcls.spec import Preprocess
from imgcls.tasks.interface import ModelNeeds


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text(encoding="utf-8"))


def test_a_runs_folder(trained):
    files = ["README.md", "log.txt", "report.html", "plots/curves.png", "plots/confusion_matrix.pdf", "tensorboard"]
    assert all(
        (trained / name).exists() for name in [*files, "code/src/imgcls/tasks/kinds.py", "code/configs/train.yaml"]
    )
    history = rows(trained / "history.csv")
    assert ",".join(history[0]) == "epoch,train_loss,train_accuracy,val_loss,val_accuracy,lr,epoch_seconds"
    assert [row["epoch"] for row in history] == ["1", "2", "3", "4"]
    assert ",".join(rows(trained / "predictions/test.csv")[0]) == "image_id,truth,label,confidence,p_cat,p_dog,p_owl"
    assert Counter(row["split"] for row in rows(trained / "split.csv")) == {"train": 33, "val": 9, "test": 15}
    assert metrics(trained)["test"]["accuracy"] == 1
    assert "${" not in (trained / "config.yaml").read_text(encoding="utf-8")
    assert (
        json.loads((trained / "environment.json").read_bytes())["packages"]["torch"] == torch.__version__.split("+")[0]
    )


def test_the_readme_command_repeats_a_run_with_a_drawn_seed(data):
    first = imgcls.train(*quick(*data, "seed=null", "note=a first try"))
    readme = (first / "README.md").read_text(encoding="utf-8")
    assert "a first try" in readme
    cli(*shlex.split(next(line for line in readme.splitlines() if "imgcls train" in line))[1:])
    assert_same_run(first, first.with_name(first.name[:-2] + "02"))


@pytest.mark.parametrize(
    "keys",
    [
        "loss=focal loss.class_weights=balanced optimizer=sgd scheduler=cosine",
        "loss=bce loss.class_weights=[1,2,1] optimizer=adam scheduler=step data.resize=pad",
        "loss=multilabel_soft_margin scheduler=none data.shuffle=false data.normalize=none data.resize=crop",
        "mixing.mixup=0.4 mixing.cutmix=1.0 data.batch_size=7 augment=strong data.image_size=[8,12]",
        "callbacks=[ema,early_stopping] data.balance=true scheduler=plateau logger=csv",
        "trainer.gradient_clip_val=1 trainer.accumulate_grad_batches=2 trainer.precision=bf16-mixed",
    ],
)
def test_recipes_learn(data, keys):
    run = train(*data, "trainer.max_epochs=5", *keys.split(), *["optimizer.lr=0.02"] * ("sgd" not in keys))
    assert metrics(run)["test"]["accuracy"] > 0.9


@pytest.mark.parametrize(("size", "said"), [(32, False), (64, True), (2, False)])
def test_awkward_batch_sizes_train_with_batch_norm(data, size, said):
    run = train(*data, "model=small_cnn", f"data.batch_size={size}")  # 33 training images
    assert ("batch is reduced" in log_of(run)) == said


def test_validation_weighs_each_image_equally(data):
    losses = [
        rows(train(*data, "optimizer.lr=0", f"data.batch_size={n}") / "history.csv")[0]["val_loss"] for n in (4, 9)
    ]
    assert float(losses[0]) == pytest.approx(float(losses[1]), rel=1e-5)


def test_the_chosen_metric_picks_the_best_epoch(data):
    run = train(*data, "metric=loss", "trainer.max_epochs=5", "optimizer.lr=0.3", "scheduler=none")
    losses = [float(row["val_loss"]) for row in rows(run / "history.csv")]
    assert metrics(run)["best_epoch"] == losses.index(min(losses)) + 1


def test_below_the_floor_no_epoch_is_best(data):
    run = train(*data, "metric_floor=1.1", "trainer.max_epochs=2")
    assert not (run / "checkpoints/best.ckpt").exists()
    assert metrics(run)["best_epoch"] == 2
    assert "last one is scored" in log_of(run)


def test_without_validation_the_last_epoch_is_best(data):
    run = train(*data, "data.val_fraction=0", "trainer.max_epochs=2", report=True)
    assert (metrics(run)["best_epoch"], "val" in metrics(run)) == (2, False)
    assert (run / "report.html").exists()


def test_early_stopping(data):
    run = train(*data, "callbacks=early_stopping", "optimizer.lr=0", "trainer.max_epochs=9")
    assert len(rows(run / "history.csv")) == 4


def test_ema_is_what_is_saved_and_scored(data):
    live, averaged = (train(*data, *keys, "scheduler=none") for keys in ([], ["callbacks=ema"]))
    name = "classifier.net.1.weight"
    assert rows(live / "history.csv")[0]["train_loss"] == rows(averaged / "history.csv")[0]["train_loss"]
    assert not torch.equal(weights(live)[name], weights(averaged)[name])
    assert torch.equal(weights(averaged, "best")[name], weights(averaged)[name])


def test_balanced_sampling():
    class_folders("photos", ("cat",), each=90)
    class_folders("photos", ("dog",), each=10, seed=1)
    data = FolderDataModule("photos", balance=True, val_fraction=0)
    data.connect(ModelNeeds(Preprocess((8, 8))))
    assert 35 < sum(batch.targets.sum() for batch in data.train_dataloader()) < 65


def test_auto_values_are_resolved_and_stored(data):
    run = train(*data, "optimizer.lr=find", "data.batch_size=auto", "trainer.precision=auto")
    cfg = config_of(run)
    assert 1e-5 < cfg["optimizer"]["lr"] < 0.5
    assert (cfg["data"]["batch_size"], cfg["data"]["num_workers"]) == (32, 0)
    assert cfg["trainer"]["precision"] == ("bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true")
    assert (run / "plots/lr_find.png").exists()


def test_a_compiled_run_has_an_ordinary_checkpoint(data, monkeypatch):
    compiled = []
    real = torch.compile  # the eager backend needs no C++ compiler
    monkeypatch.setattr(torch, "compile", lambda call, **_: compiled.append(call) or real(call, backend="eager"))
    assert_same_run(train(*data, "compile=true"), train(*data))
    assert compiled


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(data):
    keys = ["optimizer=sgd", "scheduler=step", "scheduler.step_size=1", "scheduler.gamma=1e38", "trainer.max_epochs=9"]
    assert "lower optimizer.lr" in cli("train", *quick(*data, *keys, "model=mlp"), "run_dir=run", status=2)
    assert len(rows("run/history.csv")) == 1
    assert all(tensor.isfinite().all() for tensor in weights("run").values())


def test_running_out_of_gpu_memory_names_the_key(data, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("imgcls.models.module.ClassifierModule.compute_loss", fail)
    assert "data.batch_size" in cli("train", *quick(*data), status=2)


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ("data.batchsize=3", "data.batch_size"),
        ("max_epochs=3", "trainer.max_epochs"),
        ("+epochs=3", "epochs"),
        ("+data.colour=3", "data.colour"),
        ("+trainer.epochs=3", "epochs"),
        ("+model.depth=3", "depth"),
        ("+optimizer.momentum=3", "momentum"),
        ("augment=kaggle +augment.transforms.0.sclae=3", "sclae"),
        ("model=resnet81", "resnet18"),
        ("model=timm model.name=resnet_18", "resnet18"),
        ("loss=l1", "cross_entropy"),
        ("metric=mae", "accuracy"),
        ("data.cache=ram", "memory"),
        ("data.table=x.csv", "data=csv"),
        ("data.exclude=none.txt", "does not exist"),
        ("data.fold=5", "0 to 4"),
        ("data.image_size=0", "data.image_size"),
        ("trainer.devices=2", "ddp_cpu"),
        ("seed=1 seed=2", "twice"),
        ("photos", "key=value"),
        ("--epochs 2", "no dashes"),
        ("ckpt_path=last.ckpt", "resume="),
        ("+ckpt_path=last.ckpt", "resume="),
        ("logger=null", "none"),
        ("model.optimizer.lr=1", "mean optimizer.lr?"),
        ("data.image_size=64,128", "[64,128]"),
    ],
)
def test_mistakes_name_their_fix(data, keys, hint):
    assert hint in refused(*data, *keys.split())


@pytest.mark.skipif(
    torch.cuda.is_available() or torch.backends.mps.is_available(), reason="needs a machine with no GPU"
)
@pytest.mark.parametrize("trainer", ["gpu", "ddp"])
def test_a_gpu_that_is_not_there_is_refused(data, trainer):
    assert "trainer=cpu" in refused(*data, f"trainer={trainer}")


def test_another_runs_folder_is_refused(data, trained):
    assert "holds another run" in cli("train", *quick(*data), f"run_dir={trained}", status=2)


def test_runs_that_start_at_once_get_folders_of_their_own():
    from concurrent.futures import ThreadPoolExecutor

    from imgcls.runs.folder import new_run

    def claim(_):
        with new_run(None, "same") as run:
            return run.path

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(claim, range(8))) == {Path(f"runs/same_0{n}").resolve() for n in range(1, 9)}


@pytest.mark.parametrize(("shared_mb", "workers"), [(8000, 8), (64, 1), (8, 0)])
def test_workers_fit_a_containers_shared_memory(monkeypatch, shared_mb, workers):
    monkeypatch.setattr(loaders, "usable_cores", lambda: 32)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=shared_mb * 2**20))
    assert loaders.choose_workers("cuda", 2, True, 32 * 3 * 256 * 256) == workers


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_an_output_that_cannot_show_the_class_names(encoding):
    """As when Windows sends it to a file."""
    class_folders("photos", ("猫", "狗"))
    with redirect_stdout(output := io.TextIOWrapper(io.BytesIO(), encoding)):
        assert main(["train", "--help"]) == 0
        assert main(["train", *quick("data=folder", "data.root=photos"), "run_dir=run"]) == 0
    assert b"\\u732b" in output.buffer.getvalue()
    assert "猫" in log_of("run")


def test_step_results_keep_the_values_and_none_of_the_tensors():
    results, expected = StepResults(), torch.arange(120.0).view(40, 3)
    for _ in range(2):
        for part in expected.split([1, 2, 20, 17]):
            step = part.clone()
            results.append(step, step[:, 0].long())
            kept = weakref.ref(step)
            del step
            assert kept() is None
        torch.testing.assert_close(results.take(), [expected, expected[:, 0].long()])


def test_a_class_that_is_never_recognised_is_named(trained, data):
    assert "never recognised" not in log_of(trained)
    run = train(*data, "optimizer.lr=0")
    missed = [name for name, own in metrics(run)["val"]["per_class"].items() if own["recall"] == 0]
    assert f"val: the model never recognised these classes: {', '.join(missed)}." in log_of(run)


def test_mistakes_in_keys_paths_and_tables_are_refused_before_torch_is_imported():
    write("labels.csv", "id,label\na.png,cat")
    write("ragged.csv", "id,label\na.png,cat,dog")
    mistakes = {
        "train data.batchsize=3": "data.batch_size",
        "train data=folder data.root=nowhere": "does not exist",
        "train -m data=folder data.root=nowhere seed=1,2": "does not exist",
        "train data=folder data.root=. init_from=nowhere": "init_from=nowhere",
        "train data=folder data.root=. model.pretrained=nowhere.pth": "model.pretrained=nowhere.pth",
        "evaluate checkpoint=[.,nowhere]": "checkpoint=nowhere",
        "predict checkpoint=. input=nowhere": "input=nowhere",
        "check data=csv data.table=ragged.csv": "more cells",
        "crossval data=csv data.table=labels.csv data.label_column=lable": "Did you mean 'label'",
    }
    program = (
        "import sys; from imgcls.commands.cli import main\n"
        f"print([main(line.split()) for line in {list(mistakes)}], 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8")
    assert done.stdout.splitlines()[-1] == f"{[2] * len(mistakes)} False"
    assert all(hint in error for hint, error in zip(mistakes.values(), done.stderr.split("Error:")[1:], strict=True))
    assert "memory" in refused("data=folder", "data.root=.", "data.cache=ram")  # a value is checked later
