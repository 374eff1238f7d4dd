"""On a GPU: an epoch on real, augmented images, against the same steps on a batch that is already there."""

import math

import torch
from epoch import only_epoch, our_epoch
from race import arguments, python, race, rival, scratch


def measure(title: str, keys: list[str], images: int, batch_size: int, trials: int) -> None:
    keys = [*keys, "data.val_fraction=0", f"data.batch_size={batch_size}", "model.frozen=[]"]
    with scratch() as folder:
        python("-m", "imgcls", "train", *keys, "debug=fast", "~report", f"run_dir={folder}/run")
        steps, checkpoint = math.ceil(images / batch_size), folder / "run/checkpoints/best.ckpt"
        contestants = {
            "imgcls": lambda _: our_epoch(*keys),
            "batch on the GPU": lambda _: only_epoch(rival("resident_step", checkpoint, batch_size, steps)),
        }
        race(title, trials, contestants)


if __name__ == "__main__":
    parser = arguments(__doc__, "fashion", "clothing")
    parser.add_argument("--on-cpu", action="store_true", help="try the script itself, with the small net alone")
    options = parser.parse_args()
    if torch.cuda.is_available():
        train = options.clothing / "train"
        keys = ["data=folder", f"data.root={train}", "model=resnet50", "model.pretrained=false"]
        measure("ResNet-50 at 224 px", keys, len(list(train.glob("*/*.jpg"))), 64, options.trials)
    if torch.cuda.is_available() or options.on_cpu:
        keys = ["data=fashion_mnist", f"data.root={options.fashion}", "data.image_size=32"]
        measure("small_cnn at 32 px", keys, 60_000, 256, options.trials)
    else:
        print("\nThere is no GPU, so the GPU benchmark is not measured.")
