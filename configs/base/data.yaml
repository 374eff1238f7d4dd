# @package data
task: auto # multiclass, multilabel or regression, which auto infers; binary uses one logit; ordinal has ordered grades
exclude: null # a text file with the ids of images to leave out, one on each line
extra: null # more tables or folders, whose images are used for training and never for scoring
corrections: null # a table of image_id,label that overrides the data's labels
drop_classes: [] # the classes whose images are left out
merge_classes: null # new names for classes, as in '{tabby:cat,siamese:cat}'
class_order: null # grades from the lowest to the highest, as in [none,mild,severe]; natural sorts their names; with data.targets, {COLUMN:[…]}
classes_as_typed: false # true takes a label such as NA for a class, and keeps Cat and cat apart
encoding: utf-8 # the text encoding of the tables and the exclusion list, unless they start with a byte-order mark
on_bad_image: error # error stops at bad images or rows; skip leaves them out and lists them in skipped.csv
on_lost_content: error # error stops at files whose further pages, frames or bands would be lost; warn reads them

val_fraction: 0.2 # the share of images held out for validation if the data has no such split; 0 holds out none
folds: 5 # how many folds the training and validation images are cut into for cross-validation
fold: null # the fold to validate on, counted from 0; the other folds are trained on
split_seed: ${seed} # the seed of the split; set it to keep the same split while seed varies
group_column: auto # a table's column, such as the patient, whose groups no split may part; auto finds it; null uses none
group_pattern: null # a regular expression, such as 'patient(\d+)'; images whose paths give the same match are one group
group_shots: true # true finds the shots of one object or scene, by pictures, paths and columns, and keeps them in the same split
group_duplicates: true # true keeps all the copies of a picture in the same split; false also turns group_shots off
subject_pattern: null # a regular expression, such as '(.*)/'; images whose ids give the same match have one label, and get one answer
pooling: auto # how the answers for a subject's images are joined: mean or max; auto lets the held-out subjects choose
box_margin: 0.1 # how much of its surroundings a box keeps on each side, as a share of its size

image_size: auto # a side such as 224, or [height,width]; auto is what pretrained weights expect, or 32 without them
channels: auto # 3 for colour, 1 for grey; with more than three data.bands, their number
resize: auto # how an image is fitted to that size: stretch, pad or crop; auto is stretch
normalize: auto # whose mean and deviation to use: weights, data or none; auto is weights if the model is pretrained
value_range: auto # [black,white] in images of over 8 bits; auto measures it, for each band if there are over three; null takes the type's whole range
bands: [] # the bands or pages of a file to read, counted from 1, or all; up to three become red, green and blue
pixel_order: null # of the colours in a flat row of pixels: planes (all red first) or interleaved; null lets the pictures decide
can_flip: auto # whether augmentation may mirror images; auto does so only if a quick test shows that it does no harm

batch_size: 32 # how many images are in a batch on each device; auto fits it to the memory
num_workers: auto # how many processes load images for each device
on_device: auto # true keeps the images on the GPU, with no loader workers, if they fit; auto does so unless workers are set
cache: auto # where decoded images are kept: disk, memory or none; auto is disk if there is room
shuffle: true # true shuffles in every epoch, once repeats one shuffled order, and false keeps the listed order
balance: false # true draws every class equally often in training, which helps rare classes
