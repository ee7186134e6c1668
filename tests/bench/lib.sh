# shellcheck shell=bash
# What the benchmarks share. Each prints ratios beside its peers, measured in the same run.

scratch=$(mktemp -d)
started=()
trap 'stop_all; rm -rf "$scratch"' EXIT
export LANG=C.UTF-8 XDG_CONFIG_HOME=$scratch/config

stop_all() {
    [ ${#started[@]} -eq 0 ] || kill "${started[@]}" 2>/dev/null || true
    wait 2>/dev/null || true
    started=()
}

# Starts a workload, and sets `pid` to what it says is ready. Its output is in $scratch/workload.
start() {
    : >"$scratch/workload"
    "$@" >>"$scratch/workload" &
    started+=($!)
    until pid=$(sed -n 's/^ready //p' "$scratch/workload") && [ -n "$pid" ]; do sleep 0.02; done
}

have() {
    command -v "$1" >/dev/null || { echo "  $1 is not installed" >&2 && return 1; }
}

now_ms() {
    echo $((${EPOCHREALTIME/./} / 1000))
}

quantile() {
    sort -g | awk -v share="$1" '{ values[NR] = $1 } END { print values[int(share * (NR - 1)) + 1] }'
}

median() {
    quantile 0.5
}

# The median of what a command prints, over a number of runs.
median_of() {
    local runs=$1
    shift
    for _ in $(seq "$runs"); do "$@"; done | median
}

elapsed_ms() {
    local start=${EPOCHREALTIME/./}
    "$@" >/dev/null 2>&1
    awk -v us=$((${EPOCHREALTIME/./} - start)) 'BEGIN { print us / 1000 }'
}

# usage: row NAME VALUE UNIT BASELINE
row() {
    awk -v name="$1" -v value="$2" -v unit="$3" -v base="$4" \
        'BEGIN { printf "  %-34s %10.1f %-9s %6.2fx\n", name, value, unit, value / base }'
}
