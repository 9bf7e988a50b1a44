#!/bin/sh
# Runs Debian's programs plainly and under each mode, and compares their output and status.
# Usage: scripts/check-programs.sh [quick | CASE...]
# The cases are in scripts/program-cases.sh. MODES names the modes to try, if not all.
set -eu
cd "$(dirname "$0")/.."
cases=$PWD/scripts/program-cases.sh
ringtrace=$(scripts/program.sh)
modes=${MODES:-calls counts alloc alloc-sample sample flight preloaded patch patch-adaptive waits}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# PostgreSQL runs as another user.
chmod 755 "$work"
export XDG_CACHE_HOME="$work/cache" SERVERS="$work/servers"

if [ "$*" = quick ]; then
    scripts/need.sh bubblewrap man-db git
    set -- pipeline missing_file bash man bwrap git
else
    scripts/need.sh bubblewrap man-db git bc binutils busybox bzip2 curl file g++ gawk gdb jq lua5.4 make \
        mono-devel openssl python3 rsync ruby sqlite3 strace tcl xz-utils zsh zstd
    command -v javac >/dev/null || scripts/need.sh default-jdk-headless
    command -v node >/dev/null || scripts/need.sh nodejs
    scripts/unpack.sh "$SERVERS" nginx redis-server postgresql
    # shellcheck disable=SC2046
    [ $# -gt 0 ] || set -- $(sed -n 's/^case_\([a-z0-9_]*\)() .*/\1/p' "$cases")
fi
library=$("$ringtrace" lib-dir)/libringtrace.so

free_port() {
    perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1)->sockport'
}

# run CASE MODE leaves what the case printed in $work/MODE.out, and its status on the last line.
run() {
    name=$1 mode=$2 status=0
    rm -rf "$work/case" "$work/traces"
    mkdir -m 1777 "$work/case" "$work/traces"
    record() { set -- "$ringtrace" record --quiet -o "$work/traces/trace.rtrace" "$@" -- && start "$@"; }
    start() {
        # shellcheck disable=SC2016
        (cd "$work/case" && PORT=$(free_port) exec timeout --kill-after=10 "${TIMEOUT:-180}" "$@" \
            sh -c 'exec sh "$1" "$2" >"$3" 2>&1' sh "$cases" "$name" "$work/$mode.out") \
            </dev/null >"$work/said" 2>&1 || status=$?
    }
    case $mode in
    plain) start env ;;
    calls | counts | alloc | sample | waits) record "--$mode" ;;
    alloc-sample) record --alloc-sample 16K ;;
    flight) record --calls --alloc --flight 1M --on-full drop --ring-size 64K ;;
    patch) record '--patch=*' ;;
    patch-adaptive) record '--patch=*' --adaptive --alloc ;;
    preloaded) start env LD_PRELOAD="$library" RINGTRACE="alloc,sample,output=$work/traces/%p.rtrace" ;;
    *) echo "unknown mode: $mode" >&2 && exit 2 ;;
    esac
    # Debian's programs are not instrumented, and some end before their first sample.
    case $mode:$status in
    calls:125 | counts:125 | sample:125 | waits:125) ! grep -q 'nothing was recorded' "$work/said" || status=0 ;;
    esac
    # Without `record`, a process that a sandbox keeps from recording can only say so itself.
    [ "$mode" != preloaded ] || sed -i '/^ringtrace: /d' "$work/$mode.out"
    echo "status $status" >>"$work/$mode.out"
}

failures=0
for name in "$@"; do
    run "$name" plain
    # A case that fails by itself would fail alike in every mode, and prove nothing.
    if ! tail -n 2 "$work/plain.out" | grep -qx "$name is done"; then
        echo "$name fails without ringtrace:" && cat "$work/plain.out" "$work/said"
        failures=$((failures + 1))
        continue
    fi
    printf '%-13s' "$name"
    for mode in $modes; do
        run "$name" "$mode"
        if cmp -s "$work/plain.out" "$work/$mode.out"; then
            printf ' %s' "$mode"
            [ -z "${VERBOSE:-}" ] || sed 's/^/\n    /' "$work/said"
        else
            printf '\n%s differs under %s:\n' "$name" "$mode"
            diff "$work/plain.out" "$work/$mode.out" | head -n 20
            head -n 20 "$work/said"
            failures=$((failures + 1))
        fi
    done
    echo
done
echo "$# cases, $failures differences"
[ $failures = 0 ]
