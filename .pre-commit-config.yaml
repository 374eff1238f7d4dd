# Turn these on with: .venv/bin/pre-commit install
repos:
  - repo: local # so that the hooks use the versions that `make lint` does
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check --fix
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types_or: [python, jupyter]
      - id: notebook-outputs
        name: notebooks are stored without outputs
        entry: '"output_type":'
        language: pygrep
        types: [jupyter]
