# List the decoded images and features that are kept on disk, or clear them.
#
#   imgcls cache
#   imgcls cache clear=true

clear: false # true deletes every cache entry that no running command is using
