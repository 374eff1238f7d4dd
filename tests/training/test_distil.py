import shutil

import pytest
from helpers import assert_same_run, class_folders, cli, column, log_of, metrics, refused, train, weights, write

STUDENT = ["module=distil", "model=net_full", "optimizer.lr=0.01", "scheduler=none"]


def test_the_student_follows_the_teacher_and_predicts_without_it(data, photos):
    swapped = class_folders("swapped", ("dog", "cat", "owl"), each=10, seed=5)
    teacher = train(
        "data=folder", f"data.root={swapped}", "model=small_cnn", "data.image_size=16", "trainer.max_epochs=4"
    )
    run = train(
        *data,
        *STUDENT,
        f"module.teacher={teacher}",
        "module.teacher_share=1",
        "trainer.max_epochs=6",
        "data.val_fraction=0",
    )
    shutil.rmtree(teacher)
    class_folders("new", ("dog", "cat", "owl"), seed=6)
    cli("evaluate", f"checkpoint={run}/checkpoints/last.ckpt", "data=folder", "data.root=new", "run_dir=scored")
    assert metrics("scored")["test"]["accuracy"] > 0.9


def test_unlabelled_images_count_and_a_resume_is_exact(data, trained, photos):
    class_folders("more", ("a", "b", "c"), seed=7)
    shutil.copy(photos / "test/cat/0.png", "more/copy.png")
    keys = [*data, *STUDENT, f"module.teacher={trained}"]
    whole, broken = (
        train(*keys, "module.unlabelled=more", "trainer.max_epochs=2"),
        train(*keys, "module.unlabelled=more"),
    )
    assert "answered for 51 images" in log_of(whole)
    assert "1 unlabelled images are left out" in log_of(whole)
    assert not weights(broken)["projection.weight"].equal(weights(train(*keys))["projection.weight"])
    cli("train", f"resume={broken}", "trainer.max_epochs=2")
    assert_same_run(whole, broken)


@pytest.mark.parametrize(
    "keys", ["data.label_column=label data.task=binary", "data.label_column=size data.task=regression"]
)
def test_other_tasks_and_a_teacher_with_another_split(keys):
    class_folders("photos", each=15)
    write("photos/t.csv", "id,label,size\n" + "".join(f"cat/{n}.png,cat,100\ndog/{n}.png,dog,200\n" for n in range(15)))
    data = ["data=csv", "data.table=photos/t.csv", *keys.split(), "trainer.max_epochs=6"]
    teacher = train(*data, *STUDENT[1:], "seed=1")
    run = train(*data, *STUDENT, f"module.teacher={teacher}", "module.teacher_share=1", "module.embedding_weight=0")
    assert metrics(run)["val"].get("accuracy") == 1 or metrics(run)["val"]["mae"] < 25
    assert column(run / "split.csv", "split") == column(teacher / "split.csv", "split")


def test_mistakes_name_their_fix(data, trained):
    assert "module.teacher" in refused(*data, *STUDENT)
    assert "same classes" in refused(
        "data=folder", f"data.root={class_folders('two', seed=7)}", *STUDENT, f"module.teacher={trained}"
    )
    assert "no mixing" in refused(*data, *STUDENT, f"module.teacher={trained}", "mixing.mixup=1")
