name: ci
on: [push, pull_request]
jobs:
  ci:
    runs-on: ubuntu-latest # it has Chromium, CMake and g++
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make lint
      - run: make test
      - run: make cpp
      - run: make notebooks
