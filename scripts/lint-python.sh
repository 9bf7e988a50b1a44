#!/bin/sh
# Lints and type-checks the Python that checks the exports and the platforms.
set -eu
cd "$(dirname "$0")/.."
tools=${CARGO_TARGET_DIR:-$PWD/target}/python-tools
[ -d "$tools" ] || python3 -m venv "$tools"
# shellcheck disable=SC2046
timeout 600 "$tools/bin/pip" install --quiet --disable-pip-version-check $(grep -E '^(ruff|mypy|types-)' scripts/exports/requirements.txt)
"$tools/bin/ruff" check --no-cache --line-length 110 scripts/exports tests/everywhere
"$tools/bin/ruff" format --no-cache --line-length 110 --check scripts/exports tests/everywhere
"$tools/bin/mypy" --strict --ignore-missing-imports --cache-dir "$tools/cache" scripts/exports tests/everywhere
