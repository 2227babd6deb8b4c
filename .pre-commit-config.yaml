# Runs what CI runs, with the versions in the lock file. Enable it with `.venv/bin/pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy, import-linter and the lock file
        entry: make --silent lint
        language: system
        pass_filenames: false
        always_run: true
      - id: lint-workflows
        name: actionlint (needs Go)
        entry: make --silent lint-workflows
        language: system
        pass_filenames: false
        files: ^\.github/workflows/
