# Write each image's embedding: the features that the model's output layer is given.
#
#   imgcls embed checkpoint=runs/NAME input=photos output=embeddings.npz

checkpoint: null # a file or a run; the embeddings of several models stand side by side
input: null # a folder, searched at any depth; one image; or a table of ids
images: null # the folder that a table's ids refer to; by default the table's own
id_column: null # of that table, where it cannot be inferred
output: embeddings.npz # it holds the arrays image_id and embedding
device: auto # cpu, cuda, cuda:1 or mps
precision: auto # 32-true is full precision
data:
  batch_size: 32 # images at a time
  on_bad_image: error # skip: an unreadable image is left out either way, but the status is 0
  encoding: utf-8 # of the table, unless a byte-order mark says otherwise
