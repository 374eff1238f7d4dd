"""The folders that `format=python` and `format=web` write. templates/ has the files that go into them."""
