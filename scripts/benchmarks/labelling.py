"""`imgcls label` with a script that answers from the true labels, against as many random labels.

CLOTHING is the folder of clothing photos. Each trial hides a random tenth of its training photos and renames the rest,
which changes the random draws. The head is then scored on the photos of --split.
"""

import random
import statistics
from pathlib import Path

import numpy as np
from race import arguments

from imgcls.analysis.labelling.choosing import choose_round
from imgcls.analysis.labelling.embeddings import embed_once
from imgcls.analysis.labelling.pool import Pool
from imgcls.config.compose import compose_jobs
from imgcls.config.pretrained import pretrained_classifier
from imgcls.inference.predictor import Predictor
from imgcls.spec import DataSpec
from imgcls.system.memory import tune_memory
from imgcls.tasks.kinds import task_for

ROUNDS, COUNT = 4, 50


def embed(folder: Path) -> tuple[np.ndarray, list[tuple[str]]]:
    files = sorted(folder.glob("*/*.jpg"))
    predictor = Predictor(pretrained_classifier(compose_jobs("label", [])[0]))
    return embed_once(predictor, list(map(str, files))), [(file.parent.name,) for file in files]


if __name__ == "__main__":
    parser = arguments(__doc__, "clothing")
    parser.add_argument("--split", default="test")
    options, figures = parser.parse_args(), []
    tune_memory()
    (embeddings, truth), (scored, scored_truth) = (
        embed(options.clothing / "train"),
        embed(options.clothing / options.split),
    )
    task = task_for(DataSpec("multiclass", tuple(sorted({name for (name,) in truth}))))

    def accuracy(rows: list[int]) -> float:
        both = Pool(
            [""] * (len(truth) + len(scored)), np.vstack([embeddings, scored]), {row: truth[row] for row in rows}, task
        )
        assert both.probabilities is not None
        return 1 - task.is_wrong(both.probabilities[len(truth) :], task.encode(scored_truth)).double().mean().item()

    for trial in range(options.trials):
        draws, labels = random.Random(trial), {}
        rows = sorted(draws.sample(range(len(truth)), len(truth) * 9 // 10))
        ids = [f"{trial}/{row}.jpg" for row in rows]
        for _ in range(ROUNDS):
            labels |= {
                at: truth[rows[at]] for at in choose_round(Pool(ids, embeddings[rows], dict(labels), task), [], COUNT)
            }
        estimate, chosen = Pool(ids, embeddings[rows], labels, task).estimate(), accuracy([rows[at] for at in labels])
        assert estimate
        figures.append(
            (chosen, accuracy(draws.sample(rows, len(labels))), estimate["low"] <= chosen <= estimate["high"])
        )
        print(
            f"{len(labels)} labels: chosen {chosen:.3f}, random {figures[-1][1]:.3f}, estimate {estimate}", flush=True
        )
    print(
        "Mean of chosen, of random, and of intervals that hold:",
        [round(statistics.mean(each), 3) for each in zip(*figures, strict=True)],
    )
    print(f"All {len(truth):,} labels: {accuracy(list(range(len(truth)))):.3f}")
