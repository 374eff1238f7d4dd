# Write each image's embedding: the features that the model's output layer is given.
#
#   imgcls embed checkpoint=runs/NAME input=photos output=embeddings.npz
#   imgcls embed model=dinov2_small input=photos output=embeddings.npz

defaults:
  - _self_
  - base/model
  - augment: null # it is here only because some models override it
  - model: null

checkpoint: null # a checkpoint file, a run or a list of these; several models' embeddings are concatenated
input: null # a folder of images (subfolders are searched too), one image, a list of these, or a table of ids
images: null # the folder that holds a table's images; by default it is the folder that holds the table
id_column: null # the column of that table that holds the ids; set it only if it cannot be inferred
output: embeddings.npz # the file to write, which holds the arrays image_id and embedding
device: auto # cpu, cuda, cuda:1 or mps; auto is the best one present
precision: auto # auto is full precision, as in an export; bf16-mixed or 16-mixed may be faster, and less exact
data:
  image_size: auto # with model=, a side such as 224, or [height,width]; auto is what its weights expect
  batch_size: 32 # how many images go through the model at a time
  on_bad_image: error # an unreadable image is left out; the exit status is then 2 under error, and 0 under skip
  on_lost_content: error # warn reads a file although its further pages, frames or bands are lost
  encoding: utf-8 # the text encoding of the table, unless it starts with a byte-order mark
  sheet: null # the sheet of a workbook in input=; by default it is the one that names the images
