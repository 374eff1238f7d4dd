# The costly TensorBoard entries. Scalars, training images and the confusion matrix need no switch.
tensorboard:
  _target_: imgcls.analysis.board.BoardExtras
  graph: true # the network's graph
  histograms: true # of weights and gradients, each epoch
  embeddings: true # the projector, with thumbnails, at the end
