# A small student learns from the labels, and from a larger model's answers and embeddings.
#
#   imgcls train data=folder data.root=photos module=distil module.teacher=runs/NAME module.unlabelled=more_photos
_target_: imgcls.training.distil.DistilModule
teacher: null # a run, a checkpoint file or a cross-validation that has the same classes
unlabelled: null # a folder of images that only the teacher labels
teacher_share: 0.5 # on labelled images, this share of the loss follows the teacher, and the rest the labels
embedding_weight: 4.0 # the weight of the loss for matching the teacher's embedding; 0 turns it off
