# Try a model in the browser, or send it images over HTTP.
#
#   imgcls serve checkpoint=runs/NAME
#   imgcls serve checkpoint=[runs/A,runs/B] host=0.0.0.0 port=8000

checkpoint: null # a checkpoint file, a run, a cross-validation, or a list of these to average
weights: null # how much each entry of that list counts; by default equally, and auto fits that to their held-out images
host: 127.0.0.1 # only this machine can connect; 0.0.0.0 lets anyone on the network in, with no password
port: 7860 # the port to listen on; 0 takes any free one
top: 5 # how many of the likeliest classes the page shows
max_upload_mb: 50 # the largest file that is accepted, in megabytes
min_recall: null # a share such as 0.98: the answer is `positive` wherever that is needed to find so much of it
positive: null # the class that min_recall is about; with several targets it may be COLUMN:CLASS
tta: false # true averages the predictions over the flips that the model was trained with
device: auto # cpu, cuda, cuda:1 or mps; auto is the best one present
precision: auto # auto is full precision, as in an export; bf16-mixed or 16-mixed may be faster, and less exact
