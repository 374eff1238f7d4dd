# The LightningModule. To change the training step, subclass it and name your class in a file like this one.
# Any other key here is an argument of its constructor.
_target_: imgcls.models.module.ClassifierModule
