# @package data
task: auto # multiclass, multilabel or regression; binary gives two classes one logit
exclude: null # a text file of ids to leave out, one a line
extra: null # more tables or folders that only ever train
corrections: null # a table of image_id,label that overrides the data's labels
drop_classes: [] # classes to leave out
merge_classes: null # new names for classes, as in '{tabby:cat,siamese:cat}'
encoding: utf-8 # of the tables and the exclusion list, unless a byte-order mark says otherwise
on_bad_image: error # skip leaves bad images and rows out, and lists them

val_fraction: 0.2 # where the data has no validation split of its own; 0 trains on everything
folds: 5 # how many folds training and validation images are cut into
fold: null # the fold, from 0, that validates
split_seed: ${seed} # fix it to keep one split while the seed varies
group_duplicates: true # keep copies of a picture on one side of a split

image_size: auto # 224 or [height,width]; auto is what the weights expect, else 32
channels: auto # 3 for colour, 1 for grey
resize: auto # stretch (the default), pad or crop
normalize: auto # weights, data or none; auto is the weights' statistics if there are weights
value_range: auto # [black,white] for images of over 8 bits; auto measures it, and null is their type's whole range
bands: [] # up to three bands or pages, from 1, that become red, green and blue
can_flip: true # false stops augment=light and strong from mirroring, as for text

batch_size: 32 # for each device; auto fits it to the memory
num_workers: auto # loader processes for each device
cache: auto # disk, memory or none; auto is disk where there is room
shuffle: true # false keeps the listed order; once repeats one shuffled order
balance: false # draw each class equally often
