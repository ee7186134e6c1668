# shellcheck shell=bash
# What the tests of language runtimes share.
# shellcheck source=tests/sampling.bash
source "$(dirname "${BASH_SOURCE[0]}")/sampling.bash"

# `make check-runtimes` sets RUNTIME_ROOT to another version than the system's.
runtime_bin=${RUNTIME_ROOT:-/usr}/bin
# shellcheck disable=SC2034
programs=$(dirname "${BASH_SOURCE[0]}")/workloads/runtimes

need_runtime() {
    need_sampling
    [ -x "$runtime_bin/$1" ] || skip "it needs $runtime_bin/$1"
}

# usage: has_shop_shares SEVENTY THIRTY <FOLDED: the two patterns have 70 and 30 % of their samples.
#
# Each may be 3 points off. At the 6,000 samples that are required, that is five standard deviations.
has_shop_shares() {
    awk -v first="$1" -v second="$2" '$0 ~ first { a += $NF } $0 ~ second { b += $NF }
        END { print a, "and", b; exit a + b < 6000 || (a / (a + b) - 0.7) ^ 2 > 0.03 ^ 2 }'
}

# Samples `pid` into `out`, as folded stacks, for long enough for has_shop_shares. By the wall
# clock, one sample could stand for a whole wait for a CPU, and that bound would not hold.
# shellcheck disable=SC2154
sample_shop() {
    collect_samples 6000 'price_?[iI]tems|add_?[tT]ax' 250 "$@" sample --on-cpu "$pid" 100 0.25
}

# usage: user_gets_running_stack PATTERN: of `pid`, with perf events and with ptrace.
user_gets_running_stack() {
    local source
    for source in perf ptrace; do
        collect_samples 1 checkout 20 "${as_user[@]}" sample --source $source "$pid" 100
        grep -E "$1" out
    done
}

# usage: records_shop SCRIPT: prof names its busy stack after `pid` has gone.
records_shop() {
    prof record -n 100 "$pid"
    kill "$pid"
    eventually has_ended "$pid"
    prof report --format folded | grep -E "checkout .*price_items .*burn \($1:[0-9]+\)"
}

# usage: reports_line_of SCRIPT: the text report is small, and has a frame in that file.
reports_line_of() {
    has_small_report
    grep -Eq "\(in \[[a-z]+\]\)  $1:[0-9]" report
}

# Leaves the text report of `pid` in `report`.
has_small_report() {
    sample "$pid" 0.3 >report
    [ "$(wc -c <report)" -le 12000 ] || { cat report && return 1; }
}

# usage: frames_of THREAD <JSON: its commonest stack's frames of the runtime, innermost first, as
# lines of "FUNCTION FILE:LINE".
frames_of() {
    jq -r --arg name "$1" '(.threads[] | select(.name == $name) | .tid) as $tid
        | [.stacks[] | select(.tid == $tid)] | max_by(.count) | .frames | reverse[]
        | select(.runtime) | "\(.function) \(.file // "" | sub(".*/"; "")):\(.line)"'
}

# Stops `pid`, and runs the readers on ROUNDS damaged copies of its memory.
survives_mangled_memory() {
    kill -STOP "$pid"
    eventually state_is "$pid" T
    mangle_runtime "$pid" "$1"
}
