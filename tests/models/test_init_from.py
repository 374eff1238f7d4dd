"""What `init_from` keeps of the head, and what it says is lost."""

from pathlib import Path

import pytest
import torch

from imgcls.models.classifier import Classifier, Network
from imgcls.models.weights import load_from_run
from imgcls.spec import DataSpec, InputColumn, Preprocess

IMAGES = torch.rand(3, 3, 4, 4, generator=torch.Generator().manual_seed(0))


def model(spec):
    outputs = sum(len(own.classes) or 1 for own in spec.by_target.values())
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 5), torch.nn.Linear(5, outputs))
    return Classifier(Network("own"), spec, Preprocess((4, 4)), net)


def logits_of_both(old, new):
    donor, heir = model(old), model(new)
    if donor.fusion:
        torch.nn.init.normal_(donor.fusion.output.weight)
    load_from_run(heir, donor, Path("run"))
    return (each(IMAGES, each.empty_inputs(IMAGES)) for each in (donor, heir))


def classes(names, **more):
    return DataSpec("multiclass", tuple(names.split()), **more)


@pytest.mark.parametrize("inputs", [(), (InputColumn("age"),)])
def test_the_classes_that_stay_keep_their_rows(caplog, inputs):
    old, new = logits_of_both(classes("cat dog fox owl", inputs=inputs), classes("ant cat dog owl", inputs=inputs))
    torch.testing.assert_close(new[:, 1:], old[:, [0, 1, 3]])
    assert new[:, 0].std() == 0
    assert "will lack fox, which" in caplog.text


def test_so_they_do_for_each_target(caplog):
    weight = DataSpec("regression", ())
    old, new = logits_of_both(
        DataSpec("targets", (), targets={"kind": classes("a b c"), "size": classes("a b"), "weight": weight}),
        DataSpec("targets", (), targets={"weight": weight, "kind": classes("b c")}),
    )
    torch.testing.assert_close(new, old[:, [5, 1, 2]])
    assert "will lack kind: a, the target size, which" in caplog.text


def test_a_lone_target_is_known_by_its_classes(caplog):
    targets = {"size": classes("small large"), "kind": classes("cat dog")}
    old, new = logits_of_both(classes("cat dog"), DataSpec("targets", (), targets=targets))
    torch.testing.assert_close(new[:, 2:], old)
    assert "will lack" not in caplog.text
