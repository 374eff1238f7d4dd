_target_: imgcls.data.folder.FolderDataModule
root: null # holds class folders, or train/, val/ and test/ that hold them
