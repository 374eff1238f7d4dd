"""A Lightning user's script at 4606fcc, with no Hydra."""

from functools import partial

import pytorch_lightning as pl
import torch
from imgcls.metrics import score
from imgcls.models.optimizers import OptimizerRecipe
from imgcls.training.results import predict_split

from imgcls.data.folder import FolderDataModule
from imgcls.models.classifier import Classifier, Network
from imgcls.models.mixing import Mixing
from imgcls.models.module import ClassifierModule
from imgcls.spec import Preprocess


def train(root):
    torch.manual_seed(0)
    preprocess = Preprocess((8, 8), mean=(0.5,) * 3, std=(0.25,) * 3)
    data = FolderDataModule(root)
    data.batch_size, data.num_workers, data.seed = 4, 0, 1
    data.load(preprocess)
    classifier = Classifier(Network("small.Mlp", {"hidden": []}), data.task.spec, preprocess)
    optimizer = OptimizerRecipe(partial(torch.optim.AdamW, lr=0.01))
    module = ClassifierModule(classifier, torch.nn.CrossEntropyLoss(), optimizer, None, Mixing(), "accuracy")
    pl.Trainer(max_epochs=3, accelerator="cpu", logger=False, enable_progress_bar=False).fit(module, datamodule=data)
    scored = predict_split(classifier.eval(), data, "test")
    return score(data.task.spec, scored.predictions, scored.targets, ["accuracy"])["accuracy"]
