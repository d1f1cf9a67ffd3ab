repos:
  - repo: https://github.com/astral-sh/ruff-pre-commit
    # A test keeps this equal to ruff's version in constraints.txt.
    rev: v0.17.9
    hooks:
      - id: ruff-check
        args: [--fix]
      - id: ruff-format
