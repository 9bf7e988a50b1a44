#!/bin/sh
# Lints the workflows, the Action as they use it, and its script. Takes actionlint from conda-forge if it is not installed.
set -eu
cd "$(dirname "$0")/.."
tools=${CARGO_TARGET_DIR:-$PWD/target}/workflow-tools
PATH=$PATH:$tools/bin
scripts/need.sh shellcheck
command -v actionlint >/dev/null || micromamba create --quiet --yes --prefix "$tools" --channel conda-forge actionlint
actionlint
shellcheck scripts/action.sh
echo "workflows: actionlint and shellcheck found nothing"
