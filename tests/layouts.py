"""Small made-up data sets in the layouts of well-known real ones."""

import csv
import json
from pathlib import Path

from helpers import picture, save, write

FINDINGS = [
    *("No Finding", "Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema"),
    *("Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion", "Pleural Other", "Fracture"),
    "Support Devices",
]
BREEDS = ["Abyssinian", "american_bulldog", "Egyptian_Mau"]
DISEASES = ["leaf spot", "rust", "scab"]
SETS = [[0], [1], [2], [0, 1], [1, 2], [0, 2]]


def write_rows(path, rows, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, **options).writerows(rows)


def dogs_vs_cats(root, each=6):
    for number in range(2 * each):
        save(picture(number, number % 2), root / f"train/{['cat', 'dog'][number % 2]}.{number // 2}.jpg")
    for number in range(1, 5):
        save(picture(1000 + number, number % 2), root / f"test1/{number}.jpg")
    write_rows(root / "sampleSubmission.csv", [["id", "label"], *([number, 0] for number in range(1, 5))])


def oxford_pets(root, each=6):
    lines = {"trainval": [], "test": []}
    for at, breed in enumerate(BREEDS):
        for number in range(1, each + 1):
            name, species = f"{breed}_{number}", 1 if breed[0].isupper() else 2
            save(picture([at, number], at), root / f"images/{name}.jpg")
            save(
                picture(number).convert("L").point(lambda value: value % 3 + 1),
                root / f"annotations/trimaps/{name}.png",
            )
            lines["trainval" if number % 3 else "test"].append(f"{name} {at + 1} {species} {at // 2 + 1}\n")
    write(root / "images/Abyssinian_1.mat", "MATLAB 5.0 MAT-file")
    write(root / "annotations/xmls/Abyssinian_1.xml", "<annotation/>")
    write(root / "annotations/README", "The lists have an image, its class, its species and its breed.")
    comments = "#Image CLASS-ID SPECIES BREED ID\n#ID: 1:3 Class ids\n#SPECIES: 1:Cat 2:Dog\n"
    write(root / "annotations/list.txt", comments + "".join(lines["trainval"] + lines["test"]))
    for name, own in lines.items():
        write(root / f"annotations/{name}.txt", "".join(own))


def roboflow(root, each=6):
    for seed, (split, count) in enumerate({"train": 2 * each, "valid": 6, "test": 3}.items()):
        lines = [", ".join(["filename", *DISEASES])]
        for number in range(count):
            name = f"IMG_{seed}{number:03}_jpg.rf.{number:032x}.jpg"
            save(picture([seed, number], number), root / split / name)
            lines.append(", ".join([name, *(str(int(at in SETS[number % 6])) for at in range(3))]))
        write(root / split / "_classes.csv", "\n".join(lines) + "\n")
    write(
        root / "README.roboflow.txt", "Leaves - v1\n\nThe dataset includes images, annotated in a multi-class format.\n"
    )


def label_studio(root, each=6):
    """The user's own photos, which were uploaded, and the project's export as CSV and as JSON."""
    rows, tasks = [["annotation_id", "annotator", "choice", "created_at", "id", "image", "lead_time", "updated_at"]], []
    for number in range(1, 2 * each + 1):
        save(picture(number, number), root / f"photos/leaf_{number}.jpg")
        url, choices = (
            f"/data/upload/3/{number * 7919:08x}-leaf_{number}.jpg",
            [DISEASES[at] for at in SETS[number % 6]],
        )
        cell, time = (
            choices[0] if len(choices) == 1 else json.dumps({"choices": choices}),
            "2024-03-01T10:00:00.000000Z",
        )
        rows.append([number, 1, cell, time, number, url, 2.5 + number, time])
        answer = {"from_name": "choice", "to_name": "image", "type": "choices", "value": {"choices": choices}}
        tasks.append(
            {"id": number, "annotations": [{"result": [answer], "was_cancelled": False}], "data": {"image": url}}
        )
    write_rows(root / "project-3-at-2024-03-01.csv", rows, quoting=csv.QUOTE_NONNUMERIC)
    write(root / "project-3-at-2024-03-01.json", json.dumps(tasks))


def chexpert(root, each=6):
    for seed, (split, count) in enumerate({"train": 3 * each, "valid": 6}.items()):
        rows = [["Path", "Sex", "Age", "Frontal/Lateral", "AP/PA", *FINDINGS]]
        for number in range(count):
            path = f"{split}/patient{64540 * seed + number // 2 + 1:05}/study{number % 2 + 1}/view1_frontal.jpg"
            save(picture([seed, number], number).convert("L"), root / path)
            values = ["1.0", "0.0", "", "-1.0", ""] if split == "train" else ["1.0", "0.0", "0.0"]
            cells = [values[(number + at) % len(values)] for at in range(len(FINDINGS))]
            rows.append(
                [
                    f"CheXpert-v1.0-small/{path}",
                    ["Female", "Male"][number // 2 % 2],
                    40 + number // 2,
                    "Frontal",
                    "AP",
                    *cells,
                ]
            )
        write_rows(root / f"{split}.csv", rows)


def split_lists(root, each=6):
    for seed, (split, count) in enumerate({"train": 2 * each, "val": 4, "test": 6}.items()):
        names = [f"images/{seed}{number:04}.jpg" for number in range(count)]
        for number, name in enumerate(names):
            save(picture([seed, number], number % 2), root / name)
        write(root / f"{split}.txt", "".join(f"{name} {number % 2}\n" for number, name in enumerate(names)))
