# The learning rate stays constant.
{}
