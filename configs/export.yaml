# Write a model that runs without this project: as a web page, with a small Python script, or as one file.
#
#   imgcls export checkpoint=runs/NAME format=web output=site
#   imgcls export checkpoint=runs/NAME format=python output=shipped
#   imgcls export checkpoint=runs/NAME format=onnx output=model.onnx
#   imgcls export checkpoint=runs/NAME format=torchscript output=model.pt
#   imgcls export checkpoint=runs/NAME quantize=int8 output=small.onnx

checkpoint: null # a checkpoint file, a run, a cross-validation, or a list of these to average
weights: null # how much each entry of that list counts; by default equally, and auto fits that to their held-out images
min_recall: null # a share such as 0.98: the answer is `positive` wherever that is needed to find so much of it
positive: null # the class that min_recall is about; with several targets it may be COLUMN:CLASS
format: null # web, python, onnx, or torchscript for libtorch; by default it is onnx unless output ends in .pt
output: null # the folder or file to write; by default it is site, shipped, model.onnx or model.pt
tolerance: 1e-4 # the export is refused if its output differs from the checkpoint's by more than this
quantize: null # int8 makes the model about a quarter of the size; it needs the run's validation images
max_score_loss: 0.015 # the most that int8 may lower the score; in regression, in standard deviations of the targets
