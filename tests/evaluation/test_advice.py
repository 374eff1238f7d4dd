"""A poor run is told only what its own training loss points to."""

import pytest
from helpers import log_of, picture, save, train


@pytest.mark.parametrize(
    ("keys", "advice", "blames_the_rate"),
    [
        ("trainer.max_epochs=1", "So short a run shows little", False),
        ("trainer.max_epochs=4 optimizer.lr=1e-7", "has stopped falling", True),
    ],
)
def test_the_rate_is_blamed_only_on_evidence(keys, advice, blames_the_rate):
    for number in range(120):
        save(picture(number), f"photos/{'abc'[number % 3]}/{number}.png")
    text = log_of(train("data=folder", "data.root=photos", *keys.split()))
    assert advice in text
    assert ("optimizer.lr=find" in text) == blames_the_rate
