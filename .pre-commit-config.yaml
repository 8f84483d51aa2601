repos:
  - repo: local
    hooks:
      - id: check
        name: make check
        entry: make check
        language: system
        pass_filenames: false
        types_or: [python, toml]
