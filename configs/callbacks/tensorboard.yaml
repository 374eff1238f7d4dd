# Adds the TensorBoard entries that take time. Scores, training images and the confusion matrix are there without it.
tensorboard:
  _target_: imgcls.analysis.board.BoardExtras
  graph: true # true writes the network's graph
  histograms: true # true writes histograms of the weights and gradients in each epoch
  embeddings: true # true writes embeddings with thumbnails for the projector, at the end of training
