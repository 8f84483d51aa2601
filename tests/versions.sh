#!/usr/bin/env bash
# Run the tests at the lowest declared bounds. Needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."
venv_directory="$(mktemp -d)"
trap 'rm -rf "$venv_directory"' EXIT

python="$venv_directory/bin/python"
uv venv --quiet "$venv_directory"
uv pip install --quiet --python "$python" --resolution lowest-direct --editable .
uv pip install --quiet --python "$python" diffusers hypothesis pillow-heif prdc pytest pytest-xdist tifffile
"$python" -m pytest --quiet -m 'not (slurm or gpu)' --numprocesses auto --maxprocesses 4 --dist worksteal
