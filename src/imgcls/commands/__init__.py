"""The command line: a config comes in, objects are built. Only this folder knows Hydra."""
