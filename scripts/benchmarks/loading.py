"""Augmented 224 px batches from large JPEGs, against ImageFolder. PHOTOS is a folder of 2048×1024 JPEGs."""

from race import Figures, arguments, copy_photos, race, rival, scratch

if __name__ == "__main__":
    options = arguments(__doc__, "photos").parse_args()
    with scratch() as folder:
        copy_photos(options.photos, folder / "images", 512)

        def passes(name: str) -> Figures:
            with scratch():
                return {key: value for key, value in rival(name, folder / "images").items() if key != "seconds"}

        contestants = {"imgcls": lambda _: passes("our_loader"), "ImageFolder": lambda _: passes("torchvision_loader")}
        race("512 large JPEGs to augmented 224 px batches", options.trials, contestants)
