#!/bin/sh
# Loads each export into its real consumer, and checks counts and durations.
#   scripts/check-exports.sh [perfetto] [speedscope] [pprof] [parquet] [compiler] [memory]
# The default is all of them.
# Needs Python 3, npm, Java 17, Chromium, Mono, gcc, GNU time, and Go or micromamba. Installs the rest under target/.
# EXPORT_TOOLS names another folder for those; PROFILE=dev checks a debug build.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root"
target=${CARGO_TARGET_DIR:-$root/target}
tools=${EXPORT_TOOLS:-$target/export-tools}
profile=${PROFILE:-release}

[ -d "$tools/venv" ] || python3 -m venv "$tools/venv"
timeout 1800 "$tools/venv/bin/pip" install --quiet --requirement scripts/exports/requirements.txt
timeout 600 npm install --prefix "$tools/node" --silent --no-audit --no-fund --ignore-scripts speedscope@1.25
PATH=$tools/venv/bin:$PATH:$tools/go/bin
command -v go >/dev/null || timeout 1800 micromamba create --yes --quiet -p "$tools/go" -c conda-forge go-nocgo

cargo build --quiet --profile "$profile" -p ringtrace-cli -p ringtrace --bins --examples
[ "$profile" = dev ] && profile=debug
exec timeout 7200 python -B scripts/exports/check.py "$target/$profile" "$tools" "$@"
