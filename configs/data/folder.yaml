# Images in a folder for each class, or with the class in their names.
_target_: imgcls.data.folder.FolderDataModule
root: null # holds class folders, or train/, val/ and test/ that hold them
class_depth: 1 # which level of folders names the class; leaf is the last, and path joins all of them
label_pattern: null # a regular expression that finds the class in a file's name: its first group, else all of it
