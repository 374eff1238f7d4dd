"""What `predict unknown=true` flags: familiar photos, two foreign sets and blank pictures, for each of some runs.

The runs have learned from CLOTHING. LEAVES and GROCERIES are the foreigners, of which 300 each are drawn.
"""

import random

from PIL import Image
from race import arguments

import imgcls
from imgcls.inference.unknown import UnknownDetector

if __name__ == "__main__":
    parser = arguments(__doc__, "clothing", "leaves", "groceries")
    parser.add_argument("runs", nargs="+")
    options = parser.parse_args()
    sets = {"clothing test": sorted(options.clothing.glob("test/*/*.jpg"))}
    for name in ("leaves", "groceries"):
        sets[name] = random.Random(0).sample(sorted(getattr(options, name).rglob("*.jpg")), 300)
    sets["blank"] = [Image.new("RGB", (224, 224), colour) for colour in ("black", "grey", "white", "red")]
    for run in options.runs:
        model = imgcls.load(run)
        detector = UnknownDetector(model)
        for name, images in sets.items():
            batches = model.outputs(images, with_embeddings=True)
            flags = [flag for batch in batches for flag in detector.flags_of(batch)]
            print(f"{run}, {name}: {sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})", flush=True)
