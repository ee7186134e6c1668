# shellcheck shell=bash
# What the tests of probe share.
# shellcheck source=tests/trace.bash
source "$(dirname "${BASH_SOURCE[0]}")/trace.bash"

need_detours() {
    command -v detours >/dev/null || skip 'its workload is built only on x86'
}

# usage: ask OPTION... -- COMMAND: into `answer` as JSON, with the command's output in `said`.
ask() {
    need_bpf
    probe --json -o answer "$@" >said 2>err 3>&- || { cat err && return 1; }
}

# The test can use counts and calls, by function, and edges, by "caller>callee".
answers() {
    holds "def by(key; value): map({key: key, value: value}) | from_entries;
        def counts: .rows | by(.function; .count); def calls: .functions | by(.function; .calls);
        def edges: .edges | by(\"\\(.caller)>\\(.function)\"; .calls); $1" <answer
}

# A test of the call graph of so many of detours' rounds.
detours_are_right() {
    echo '.lost == 0 and all(.doubts[]; test("stack") | not) and (edges | with_entries(select(.key | test("^(main|_start)|count_down") | not)) |
        map_values(. / '"$1"')) == {"play>fibonacci": 1, "fibonacci>fibonacci": 176, "play>is_even": 1,
            "is_even>is_odd": 100, "is_odd>is_even": 100, "play>forward": 1, "forward>leaf": 1, "play>choose": 1,
            "choose>leaf": 1, "play>pick": 1, "play>catch_leap": 1, "catch_leap>leap": 1, "leap>leap": 3,
            "catch_leap>leaf": 1, "play>catch_raise": 1, "catch_raise>app::raise(int)": 1,
            "app::raise(int)>app::raise(int)": 3, "catch_raise>leaf": 1, "play>nap": 1} and
        (.functions | map(.self_ns) | add) == .total_ns and all(.functions[]; .self_ns <= .total_ns and .wait_ns <= .total_ns) and
        any(.functions[]; .function == "nap" and .wait_ns > .calls * 1e6) and (.critical_path | length) > 0'
}
