#!/usr/bin/env bash
# Measures how often `ringtrace bench` and `ringtrace diff` are right about known changes.
#
#   scripts/calibrate-bench.sh [TRIALS] [idle|busy] [KIND...]
#
# TRIALS (default 10) is the number for each known change; the unchanged builds get up to 50 times as
# many. `busy` keeps a busy loop on one core. The kinds are listed at the end; the default is each.
# BUDGET (default 20s) and SAME_BUDGET (default BUDGET) are passed as --budget.
# RINGTRACE_BIN names the program to try; otherwise a release build is made.
# Exits with 1 if a target is missed.
set -euo pipefail

trials=${1:-10}
load=${2:-idle}
kinds=("${@:3}")
((${#kinds[@]})) || kinds=(same one all calls alloc jitter nunit suite lua two slow-lua)
if [[ ! $trials =~ ^[1-9][0-9]*$ || ! $load =~ ^(idle|busy)$ ||
    ! "${kinds[*]} " =~ ^((same|one|all|calls|alloc|jitter|nunit|suite|lua|two|slow-lua)\ )+$ ]]; then
    echo "usage: $0 [TRIALS] [idle|busy] [KIND]..." >&2
    exit 2
fi
budget=${BUDGET:-20s}
same_budget=${SAME_BUDGET:-$budget}

root=$(cd "$(dirname "$0")/.." && pwd)
ringtrace=$("$root/scripts/program.sh")

folder=$(mktemp -d)
busy_loop=
trap '[[ -z $busy_loop ]] || kill "$busy_loop"; rm -rf "$folder"' EXIT
cd "$folder"

build() {
    cc -O1 -fno-inline -finstrument-functions -o "$1" "$root/crates/cli/tests/programs/$2" "${@:3}"
}
build many compare/many.c
build many-copy compare/many.c
build six compare/six.c
build six-one compare/six.c -DONE=115
build six-all compare/six.c -DALL=115
build calls cases/regress.c -DN=1000
build calls-more cases/regress.c -DN=1050
build varying compare/varying.c
build two compare/six.c -falign-functions=64
build two-more compare/six.c -falign-functions=64 -DONE=102
build alloc compare/requests.c
build alloc-more compare/requests.c -DEXTRA

if [[ $load == busy ]]; then
    first_core=$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')
    taskset -c "$first_core" sh -c 'while :; do :; done' &
    busy_loop=$!
fi

# Each prints the last line of the table, which is the verdict and the first finding.
bench() {
    local status=0
    "$ringtrace" bench --base "./$1" --new "./$2" --budget "$3" "${@:4}" >output 2>&1 || status=$?
    # A trial too short to judge times could raise no alarm, so it must not count as right.
    grep 'budget did not allow' output || tail -n 1 output
    ((status < 2)) || cat output >&2
    return $status
}
diff_once() {
    "$ringtrace" record --quiet "$3" -o base.rtrace -- "./$1" &&
        "$ringtrace" record --quiet "$3" -o new.rtrace -- "./$2" &&
        "$ringtrace" diff base.rtrace new.rtrace | tail -n 1
}

# Lua as it is, and with a loop in one function that makes the whole about 5% slower.
build_lua() {
    [[ ! -x lua ]] || return 0
    (mkdir fetch && cd fetch && cargo init --quiet --vcs none --lib && cargo add --quiet lua-src@=547.1.0 && cargo vendor --quiet >/dev/null)
    local source=fetch/vendor/lua-src/lua-5.4.7 workloads=$root/crates/cli/tests/programs/workloads
    cc -O2 -g -I$source -DLUA_USE_POSIX "$workloads/lua_main.c" $source/*.c -lm -o lua
    sed -i "s/^static TString \*internshrstr .*{\$/& for (volatile int i = 0; i < ${LUA_DELAY:-30}; i++);/" $source/lstring.c
    cc -O2 -g -I$source -DLUA_USE_POSIX "$workloads/lua_main.c" $source/*.c -lm -o lua-slow
    cp "$workloads/work.lua" .
}
# Each run is compared with the one before, which is no less new.
diff_with_last() {
    [[ -e new.rtrace ]] || "$ringtrace" record --quiet --counts --alloc -o new.rtrace -- "$@" >/dev/null
    mv new.rtrace base.rtrace
    "$ringtrace" record --quiet --counts --alloc -o new.rtrace -- "$@" >/dev/null
    "$ringtrace" diff base.rtrace new.rtrace | tail -n 1
}
racing_test() { (cd package && XDG_CACHE_HOME=$folder/cache "$ringtrace" cargo test --lib races 2>/dev/null | tail -n 1); }

missed=0 passes='^(unchanged|inconclusive)'
# row TITLE RUNS PATTERN PERCENT COMMAND...: at least PERCENT of the verdicts must match PATTERN.
row() {
    local title=$1 runs=$2 pattern=$3 percent=$4 start=$SECONDS run right result=met
    for ((run = 0; run < runs; run++)); do
        "${@:5}" || (($? == 1)) || exit 2
    done >verdicts
    right=$(grep -cE "$pattern" verdicts || true)
    if ((right * 100 < runs * percent)); then
        result=MISSED missed=1
    fi
    printf '%-48s %4d of %-4d target %3d%% %-6s %3d inconclusive %4d s\n' "$title" "$right" "$runs" \
        "$percent" "$result" "$(grep -c ^inconclusive verdicts || true)" $((SECONDS - start))
    grep -vE "$pattern|^inconclusive" verdicts | sort | uniq -c || true
}

echo "$load, $(nproc) cores, load average $(cut -d' ' -f1 /proc/loadavg), budget $budget ($same_budget for the same build)"
for kind in "${kinds[@]}"; do
    case $kind in
    same) row "same build, 200 methods: no alarm" $((trials * 10)) "$passes" 99 \
        bench many many-copy "$same_budget" ;;
    one) row "one of six 15% slower: named first" "$trials" '^regressed: third,' 90 bench six six-one "$budget" ;;
    all) row "every method 15% slower: found" "$trials" '^regressed' 90 bench six six-all "$budget" ;;
    calls) row "5% more calls: named first" "$trials" '^regressed: step, calls' 100 \
        diff_once calls calls-more --calls ;;
    alloc) row "one more allocation a request: named first" "$trials" '^regressed: request, allocations' 100 \
        diff_once alloc alloc-more --alloc ;;
    jitter) row "same build, counts that vary: no alarm" $((trials * 50)) "$passes" 100 bench varying varying 1s ;;
    nunit)
        "$root/scripts/need.sh" nunit-console libnunit-cil-dev pkg-config
        mcs -t:library -pkg:nunit -out:Suite.dll "$root/crates/cli/tests/programs/compare/Suite.cs"
        rm -f new.rtrace
        row "same build, under NUnit: no alarm" $((trials * 10)) "$passes" 100 diff_with_last nunit-console -noresult Suite.dll
        ;;
    suite)
        cp -r "$root/crates/cli/tests/programs/compare/package" .
        (cd package && mv manifest.toml Cargo.toml && git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm first)
        row "same build, a threaded Rust test: no alarm" $((trials * 10)) "$passes" 100 racing_test
        ;;
    lua) build_lua && row "same build, Lua: no alarm" "$trials" "$passes" 100 bench "lua work.lua" "lua work.lua" "$same_budget" ;;
    two)
        printf '[thresholds]\ntime = "1%%"\ntime-floor = "0.1%%"\n' >fine.toml
        row "one of six 2% slower: named first" "$trials" '^regressed: third,' 80 bench two two-more 60s --config fine.toml
        ;;
    slow-lua) build_lua && row "Lua 5% slower: named first" "$trials" '^regressed: internshrstr,' 90 bench "lua work.lua" "lua-slow work.lua" 60s ;;
    esac
done
exit $missed
