#!/bin/sh
# Lints and type-checks the JavaScript of the HTML report. Needs Node.js and npm.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
tools=${CARGO_TARGET_DIR:-$root/target}/web-tools
mkdir -p "$tools"
cd "$tools"
timeout 600 npm install --prefix . --silent --no-audit --no-fund --ignore-scripts --no-package-lock \
    eslint@9 @eslint/js@9 typescript@5
NODE_PATH=$PWD/node_modules
PATH=$NODE_PATH/.bin:$PATH
export NODE_PATH PATH

cd "$root/crates/export/web"
timeout 600 eslint --max-warnings 0 .
timeout 600 tsc --project .
echo "web: eslint and tsc found nothing"
