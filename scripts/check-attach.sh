#!/bin/sh
# Attaches to running programs again and again, at random moments. It checks their results, their memory, the counts, and
# their speed afterwards, and prints the longest pauses. Usage: scripts/check-attach.sh [TIMES]
set -eu
cd "$(dirname "$0")/.."
times=${1:-500}
scripts/need.sh jq g++ mono-mcs
ringtrace=$(scripts/program.sh)
programs=$PWD/crates/cli/tests/programs
redis=$(scripts/real-programs.sh)/redis
scripts/unpack.sh "$redis" redis-server
PATH=$redis/usr/bin:$PATH LD_LIBRARY_PATH=$redis/usr/lib/$(uname -m)-linux-gnu:$("$ringtrace" lib-dir)
export LD_LIBRARY_PATH
work=$(mktemp -d)
started=
# shellcheck disable=SC2086
trap '[ -z "$started" ] || kill $started; rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "$@" >&2
    exit 1
}
status() { awk -v name="$2:" '$1 == name { print $2 }' "/proc/$1/status"; }
# The 50th and 99th percentiles and the largest of the numbers in a file.
spread() { sort -n "$1" | awk '{ all[NR] = $1 } END { print all[int(NR * 0.5) + 1], all[int(NR * 0.99)], all[NR] }'; }

attach_often() {
    name=$1 pid=$2
    : >pauses
    for round in $(seq "$times"); do
        case $((round % 4)) in
        0) flags='--patch --calls --alloc' ;;
        1) flags='--adaptive --waits' ;;
        2) flags='--alloc --sample' ;;
        3) flags='--patch --counts' ;;
        esac
        sleep "0.00$(shuf -i 0-9 -n 1)"
        # shellcheck disable=SC2086
        timeout 60 "$ringtrace" record --quiet --pid "$pid" --duration "$(shuf -i 0-20 -n 1)ms" $flags 2>said ||
            fail "$name, round $round: $(cat said)"
        "$ringtrace" report --strict --json --only images trace.rtrace | grep -o 'at most [0-9.]* ms' | cut -d' ' -f3 >>pauses
        # By then each of the four has come twice, and each thread has had its turn.
        [ "$round" -ne 8 ] || first=$(status "$pid" RssAnon)
    done
    last=$(($(status "$pid" RssAnon) + $(status "$pid" RssShmem)))
    echo "$name: $times times; pauses (median, 99%, most) $(spread pauses) ms; memory $first KiB, then $last KiB"
    [ "$last" -le $((first + 1024)) ] || fail "$name has grown"
}

# Starts a program that runs until descriptor 3 is closed.
serve() {
    rm -f input
    mkfifo input
    "$@" <input >output &
    pid=$! started="$started $!"
    exec 3>input
    until grep -q ready output; do sleep 0.01; done
}
ends_well() {
    exec 3>&-
    wait "$pid" && tail -n 1 output | grep -qx ok || fail "$1 did not end well"
    started=
}

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
ask() { redis-cli -h 127.0.0.1 -p "$port" "$@"; }
redis-server --bind 127.0.0.1 --port "$port" --save '' >/dev/null &
server=$! started="$started $!"
until ask ping >/dev/null 2>&1; do sleep 0.01; done
# Every reply is known: the next number.
(ask -r -1 incr counter | awk '$1 != NR { print "reply " NR " is " $0; exit 1 } END { print NR " replies" }' >replies) &
load=$!
attach_often Redis $server
ask client kill type normal >/dev/null
wait $load || fail "$(cat replies)"
echo "Redis: $(cat replies), all right"
"$ringtrace" record --pid $server --adaptive 2>said &
record=$!
until grep -q attached said; do sleep 0.01; done
ask config resetstat >/dev/null
redis-benchmark -h 127.0.0.1 -p "$port" -n 100000 -t set,lpush -q >/dev/null
kill -TERM $record
wait $record
for command in set lpush; do
    own=$(ask info commandstats | sed -n "s/^cmdstat_$command:calls=\([0-9]*\).*/\1/p")
    ours=$("$ringtrace" report --json trace.rtrace | jq ".methods[] | select(.name == \"${command}Command\") | .calls")
    echo "Redis: $own of $command by its own count, $ours by ours"
    [ "$own" = "$ours" ] || fail "the counts differ"
done
ask shutdown nosave
started=

c++ -O2 -pthread "$programs/attach/churn.cpp" -o churn
serve ./churn
attach_often "malloc and throw" $pid
ends_well churn
cc -O2 -pthread "$programs/attach/blocked.c" -o blocked
serve ./blocked
attach_often "blocked in system calls" $pid
ends_well blocked

# The least of many runs, since other work on the machine only ever adds time.
least() { sort -n "$1" | head -n 1; }
now() { date +%s%N; }
ratio() { awk -v name="$1" -v a="$(least "$2")" -v b="$(least "$3")" 'BEGIN { printf "%s: %.3f times the plain run\n", name, a / b }'; }
cc -O2 -pthread "$programs/attach/service.c" -o service
mkfifo answers
for round in $(seq 30); do
    for kind in plain detached; do
        rm -f input
        mkfifo input
        ./service <input >answers &
        pid=$!
        exec 3>input 4<answers
        read -r _ <&4
        [ $kind = plain ] || "$ringtrace" record --quiet --pid $pid --duration 1ms --adaptive --alloc --waits 2>/dev/null
        start=$(now)
        echo 'steps 30000000' >&3 && read -r _ <&4
        echo 'churn 5000000' >&3 && read -r _ <&4
        echo $(($(now) - start)) >>$kind
        exec 3>&-
        wait $pid
    done
done
ratio "calls and malloc, after detaching" detached plain
mcs -out:Busy.exe "$programs/attach/Busy.cs"
for round in $(seq 30); do
    mono Busy.exe >>managed
    mono --profile=ringtrace:dormant Busy.exe >>dormant
done
ratio "managed allocations, dormant" dormant managed
