# Label a folder of images in a few short rounds, each of which shows those that teach a model the most.
#
#   imgcls label input=photos classes=[cat,dog] run_dir=runs/round1
#   imgcls label input=photos labels=labels.csv run_dir=runs/round2

defaults:
  - _self_
  - base/model
  - augment: null # it is here only because some models override it
  - model: dinov2_small

input: null # a folder of images; subfolders are searched too
classes: [] # the classes to offer; those in the labels are added, and the page can add more
labels: null # a table of image_id,label with the labels so far, as the page downloads it
skipped: [] # marks of the images that you skipped, which the page's command fills in
task: multiclass # multiclass gives each image one label, and multilabel any number
count: 50 # how many images a round shows
run_dir: null # the folder to write to; by default it is a new folder in runs/
device: auto # cpu, cuda, cuda:1 or mps; auto is the best one present
precision: auto # auto is full precision; bf16-mixed or 16-mixed may be faster
data:
  image_size: auto # a side such as 224, or [height,width]; auto is what the model's weights expect
  batch_size: 32 # how many images go through the model at a time
  encoding: utf-8 # the text encoding of the labels, unless they start with a byte-order mark
