# Label new images.
#
#   imgcls predict checkpoint=runs/NAME input=test_images output=predictions.csv probabilities=true
#   imgcls predict checkpoint=runs/NAME input=test.csv images=test_images
#   imgcls predict checkpoint=[runs/A,runs/B] input=test_images like=sample_submission.csv output=submission.csv

checkpoint: null # a file, a run, a cross-validation, or a list of these to average
weights: null # a number for each entry of that list; equal by default
input: null # a folder, searched at any depth; one image; or a table of ids
images: null # the folder that a table's ids refer to; by default the table's own
id_column: null # of that table and of like=, where it cannot be inferred
output: predictions.csv # the file to write
probabilities: false # add confidence and a p_ column for each class
unknown: false # add a column that is 1 where the image is unlike all that the model learned from
like: null # a sample submission, whose columns, ids and row order are followed
exact: false # write every cell as typed, even one that a spreadsheet would run as a formula
tta: false # average over the flips that the model was trained with
min_confidence: null # leave the label empty below this
thresholds: false # multi-label: use each class's best threshold in place of 0.5
device: auto # cpu, cuda, cuda:1 or mps
precision: auto # 32-true is full precision
data:
  batch_size: 32 # images at a time
  on_bad_image: error # skip: an unreadable image still gets an empty label, but the status is 0
  encoding: utf-8 # of the tables, unless a byte-order mark says otherwise
