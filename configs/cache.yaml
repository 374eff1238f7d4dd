# List the decoded images and features that are kept on disk, or clear them.
#
#   imgcls cache
#   imgcls cache clear=true

clear: false # true removes all that no run is using
