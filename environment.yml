# From the repository's root: conda env create -f environment.yml
name: kernel-ladder
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Triton has wheels for Linux only, so elsewhere the solver stops here, before any download.
  # On Windows use WSL2, and on macOS the dev container: see docs/install.md.
  - __linux
  - python=3.12
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
