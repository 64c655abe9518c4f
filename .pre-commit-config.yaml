# The hooks use the tools in .venv, so that they agree with `make lint`. Activate it to commit.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^src/
        pass_filenames: false
      - id: lint-imports
        name: import rules
        entry: lint-imports
        language: system
        files: ^src/
        pass_filenames: false
