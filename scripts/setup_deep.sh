#!/usr/bin/env bash
# Adds the "deep" extra in .venv/deep, an environment that sees .venv but is not seen by it.
# So `make test` and `make demo` stay free of PyTorch. Run scripts/setup.sh first.
set -euo pipefail
cd "$(dirname "$0")/.."
python=.venv/deep/bin/python
packages='import sysconfig; print(sysconfig.get_path("purelib"))'

if ! cmp -s pyproject.toml .venv/deep/installed; then
    echo "Installing napari-mixtures[deep] into .venv/deep"
    .venv/bin/python -m venv .venv/deep
    .venv/bin/python -c "$packages" >"$("$python" -c "$packages")/base.pth"
    # The version that the figures in the manual were measured with.
    "$python" -m pip install --quiet torch==2.13.0
    "$python" -m pip install --quiet --editable ".[deep]"
    cp pyproject.toml .venv/deep/installed
fi
