#!/bin/sh
# Runs CPython's own tests with every image patched. Usage: scripts/check-python-suite.sh [TEST...]
# A test that fails is run again plainly, and counts only if it passes then. All of them take about an hour.
set -eu
cd "$(dirname "$0")/.."
scripts/need.sh python3 "libpython$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')-testsuite"
ringtrace=$(scripts/program.sh)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- $(/usr/bin/python3 -m test --list-tests)

# Many of the tests listen, so each gets a network of its own.
apart() {
    timeout --kill-after=10 600 unshare --net --map-current-user --keep-caps \
        sh -c 'ip link set lo up && exec "$@"' sh "$@" </dev/null >said 2>&1
}

passed=0 differences=0
for test in "$@"; do
    if apart "$ringtrace" record --patch='*' --adaptive -- /usr/bin/python3 -m test "$test"; then
        passed=$((passed + 1))
    elif mv said patched && apart /usr/bin/python3 -m test "$test"; then
        echo "$test fails only when patched:" && tail -n 30 patched
        differences=$((differences + 1))
    else
        echo "$test fails without ringtrace too"
    fi
done
echo "$# test files, $passed pass when patched, $differences differences"
[ $differences = 0 ] && [ $passed -gt 0 ]
