# Write a model as one file for ONNX Runtime or libtorch, with its normalisation inside.
#
#   imgcls export checkpoint=runs/NAME format=onnx output=model.onnx
#   imgcls export checkpoint=runs/NAME format=torchscript output=model.pt
#   imgcls export checkpoint=runs/NAME quantize=int8 output=small.onnx

checkpoint: null # a file, or a run
format: null # onnx, or torchscript, which libtorch loads; by default onnx unless output ends in .pt
output: null # by default model.onnx or model.pt
tolerance: 1e-4 # the largest difference from the checkpoint that is accepted
quantize: null # int8 makes an ONNX file about a quarter of the size; it needs the run's validation images
max_score_loss: 0.015 # the most that int8 may lose of the score; in regression, in deviations of the targets
