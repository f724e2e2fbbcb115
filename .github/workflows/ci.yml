name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu  # PyTorch without CUDA
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.11
            3.13
          cache: pip
          cache-dependency-path: |
            pyproject.toml
            .ci/lowest.txt
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: weights-${{ runner.os }}-${{ hashFiles('skvision/backbones/*.py') }}
          restore-keys: weights-${{ runner.os }}-
      - run: bash .ci/run
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
          cache: pip
          cache-dependency-path: pyproject.toml
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: weights-${{ runner.os }}-${{ hashFiles('skvision/backbones/*.py') }}
          restore-keys: weights-${{ runner.os }}-
      - run: python -m pip install --editable ".[test]"
      - run: python -m pytest --quiet --numprocesses auto -m "not slow"
