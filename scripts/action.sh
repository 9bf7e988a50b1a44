#!/bin/bash
# The step of the GitHub Action that compares. action.yml describes its variables.
set -euo pipefail
folder=$(mktemp -d "$RUNNER_TEMP/ringtrace.XXXXXX")
outputs=(--markdown "$folder/summary.md" --bencher "$folder/bencher.json")

# Splits at spaces and heeds quotes, but runs and expands nothing.
words() { xargs --no-run-if-empty printf '%s\0' <<<"$1"; }
mapfile -d '' arguments < <(words "${ARGUMENTS:-}")
wait $!

if [[ -z ${BASE//0/} ]]; then
    echo "::notice::ringtrace has no base to compare with; give one as the input \`base\`"
    echo "verdict=inconclusive" >>"$GITHUB_OUTPUT"
    exit
fi
# A checkout is shallow unless told otherwise.
if ! git rev-parse --quiet --verify --end-of-options "$BASE^{commit}" >/dev/null && git fetch --quiet --depth=1 -- origin "$BASE"; then
    BASE=$(git rev-parse FETCH_HEAD)
fi

case $COMMAND in
test | bench) line=(cargo ringtrace "$COMMAND" "--base=$BASE" "${outputs[@]}" "${arguments[@]}") ;;
program)
    mapfile -d '' program < <(words "$RUN")
    wait $!
    line=(ringtrace bench "--base-rev=$BASE" ${BUILD:+--build "$BUILD"} "${outputs[@]}" "${arguments[@]}" -- "${program[@]}")
    ;;
*)
    echo "::error::the input \`command\` is test, bench or program"
    exit 2
    ;;
esac
status=0
"${line[@]}" || status=$?

[[ -s $folder/summary.md ]] || printf '### ringtrace: failed\n\nThe log says why.\n' >"$folder/summary.md"
cat "$folder/summary.md" >>"$GITHUB_STEP_SUMMARY"
{
    echo "verdict=$(sed -n '1s/.*: //p' "$folder/summary.md")"
    echo "markdown=$folder/summary.md"
    echo "bencher=$folder/bencher.json"
} >>"$GITHUB_OUTPUT"
exit $status
