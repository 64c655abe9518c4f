#!/usr/bin/env bash
# Prepares a checkout: Qt's system libraries and Xvfb on Debian and Ubuntu, then .venv.
# Usage: scripts/setup.sh EXTRA, where EXTRA is "app", "dev" or "docs".
set -euo pipefail
cd "$(dirname "$0")/.."
extra=$1
python=${PYTHON:-python3}

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
    echo "napari-mixtures needs Python 3.11 or later. Name one with PYTHON=python3.12." >&2
    exit 1
}

if command -v apt-get >/dev/null; then
    wanted=(libgl1 libegl1 libopengl0 libgl1-mesa-dri libglib2.0-0 libdbus-1-3 libfontconfig1
        libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0
        fonts-dejavu-core)
    [ "$extra" = dev ] && wanted+=(xvfb xauth)
    "$python" -c 'import ensurepip' 2>/dev/null || wanted+=(python3-venv)
    installed=$(dpkg-query -W -f='${db:Status-Status} ${Package}\n')
    missing=()
    for package in "${wanted[@]}"; do
        # Newer releases add "t64" to some names.
        grep -qxE "installed $package(t64)?" <<<"$installed" || missing+=("$package")
    done
    if [ ${#missing[@]} -gt 0 ]; then
        echo "Installing system packages with apt-get: ${missing[*]}"
        root=()
        [ "$(id -u)" = 0 ] || root=(sudo)
        "${root[@]}" apt-get update -qq
        "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    fi
fi

if ! cmp -s pyproject.toml ".venv/installed-$extra"; then
    echo "Installing napari-mixtures[$extra] and its Python dependencies into .venv"
    [ -x .venv/bin/pip ] || "$python" -m venv .venv
    .venv/bin/python -m pip install --quiet --editable ".[$extra]"
    cp pyproject.toml ".venv/installed-$extra"
fi
