"""From a config to objects. Each `auto` is resolved here, and written back into the config."""
