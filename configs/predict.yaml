# Label new images.
#
#   imgcls predict checkpoint=runs/NAME input=test_images output=predictions.csv probabilities=true
#   imgcls predict checkpoint=runs/NAME input=[card_a,card_b] sort_into=sorted min_confidence=0.8
#   imgcls predict checkpoint=runs/NAME input=test.csv images=test_images
#   imgcls predict checkpoint=[runs/A,runs/B] input=test_images like=sample_submission.csv output=submission.csv

checkpoint: null # a checkpoint file, a run, a cross-validation, or a list of these to average
weights: null # how much each entry of that list counts; by default equally, and auto fits that to their held-out images
input: null # a folder of images (subfolders are searched too), one image, a list of these, or a table of ids
images: null # the folder that holds a table's images; by default it is the folder that holds the table
id_column: null # the column of ids, in that table and in the sample of like=; set it only if it cannot be inferred
subject_column: auto # a column of that table; each value gets one row. auto follows the model's own table, and null answers for each image
subject_pattern: null # or a regular expression, such as '(.*)/'; images whose ids give the same match get one row
box_columns: auto # each row of the table is a box, as in [xmin,ymin,xmax,ymax]; auto finds them for a model of boxes, and null takes whole images
output: predictions.csv # the file to write
sort_into: null # a folder; each image is also copied into a subfolder for its answer, or into _unsure or _unreadable
probabilities: false # true adds the confidence, and a column with the probability of each class
unknown: false # true adds a column that is 1 where an image is unlike those that the model learned from
like: null # a sample submission; the output gets its columns, ids and row order
exact: false # true writes every cell unchanged, even one that a spreadsheet would run as a formula
tta: false # true averages the predictions over the flips that the model was trained with
min_confidence: null # the label is left empty where the confidence is below this number, such as 0.9, or kind:0.9 for one target of several
min_recall: null # a share such as 0.98: the answer is `positive` wherever that is needed to find so much of it
positive: null # the class that min_recall is about; with several targets it may be COLUMN:CLASS
thresholds: false # in multi-label, true uses each class's best threshold in place of 0.5
device: auto # cpu, cuda, cuda:1 or mps; auto is the best one present
precision: auto # auto is full precision, as in an export; bf16-mixed or 16-mixed may be faster, and less exact
data:
  batch_size: 32 # how many images go through the model at a time
  on_bad_image: error # an unreadable image gets no label; the exit status is then 2 under error, and 0 under skip
  on_lost_content: error # warn reads a file although its further pages, frames or bands are lost
  encoding: utf-8 # the text encoding of the tables, unless they start with a byte-order mark
  sheet: null # the sheet of a workbook in input=; by default it is the one that names the images
