# Images in a folder for each class, or with the class in their names.
_target_: imgcls.data.folder.FolderDataModule
root: null # holds class folders, or train/, val/ and test/ that hold them; or is a zip, a tar, an .npz, or a folder of such files
class_depth: auto # which level of folders names the class; auto is 1 unless that is in doubt, leaf is the last, and path joins all of them
label_pattern: null # a regular expression that finds the class in a file's name: its first group, else all of it
val_table: null # a list of the images that validate, with their classes, if they are in no class folders
test_table: null # and one of the test images
boxes: false # true makes a sample of each box of the Pascal VOC files below the root
