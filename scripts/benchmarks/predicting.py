"""`predict` with ResNet-18 at 224 px, the whole process. PHOTOS is a folder of 2048×1024 JPEGs."""

from race import arguments, copy_photos, fastai_modes, python, race, rival, scratch

from imgcls.models.accelerators import choose_precision

if __name__ == "__main__":
    options = arguments(__doc__, "photos").parse_args()
    with scratch() as folder:
        copy_photos(options.photos, folder / "few", 16)
        copy_photos(options.photos, images := folder / "images", 1000)
        python("-m", "imgcls", "train", "data=folder", f"data.root={folder}/few", "debug=fast", f"run_dir={folder}/run")
        predict = ["-m", "imgcls", "predict", f"checkpoint={folder}/run", f"output={folder}/out.csv"]
        predict.append(f"precision={choose_precision('auto', 'cpu', 'precision')}")  # bf16 where the CPU has it
        one = {
            "imgcls": lambda _: python(*predict, f"input={images}/a/0.jpg"),
            "import torch, timm": lambda _: python("-c", "import torch, timm"),
        }
        race("One photo", options.trials, one)
        many = {"imgcls": lambda _: python(*predict, f"input={images}")}
        for title, mode in fastai_modes().items():
            many[title] = lambda _, mode=mode: rival("fastai_predict", images, mode)
        race("1,000 large JPEGs", options.trials, many)
