#!/usr/bin/env bats
# fsusage and scusage.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

# Starts filestorm, held back until it gets SIGCONT.
start_storm() {
    head -c 4096 /dev/zero >data
    background sh -c "kill -STOP \$\$; exec filestorm data $1" >storm
    pid=$job
    eventually state_is "$pid" T
}

# A shell that runs each line that is written to descriptor 7, which is opened here.
start_shell() {
    mkfifo orders
    exec 7<>orders
    start sh -c 'exec 5<orders 6>>early; echo "ready $$"; while read -r line <&5; do eval "$line"; done'
}

@test "1,000 rounds of filestorm give 4,000 lines with its path" {
    need_bpf
    start_storm 1000
    attach fsusage "$pid"
    kill -CONT "$pid"
    wait "$job"
    [ "$(grep -c " $work/data " out)" -eq 4000 ]
    grep -Eq "^[0-9:.]{15} pread64 +F=[0-9]+ B=512 O=0 +$work/data +0\.[0-9]{6} [W ] filestorm$" out
}

@test "scusage counts the same, and as strace does" {
    need_bpf
    head -c 4096 /dev/zero >data
    scusage --json --output counts -- filestorm data 1000 >/dev/null
    strace -o traced filestorm data 1000 >/dev/null
    tail -1 counts | holds '.final and .lost == 0 and all(.calls[]; .p50_ns <= .p99_ns and .p99_ns <= .max_ns)'
    diff <(tail -1 counts | jq -r '.calls[] | "\(.count) \(.call)"' | sort) \
        <(grep -oE '^[a-z_0-9]+\(' traced | grep -v exit_group | tr -d '(' | sort | uniq -c | sed 's/^ *//' | sort)
}

@test "paths are absolute as of each call, in either ABI" {
    need_bpf
    mkdir probe top
    abi=(both)
    fileops "$work/probe" both >/dev/null || abi=()
    fsusage --json --output calls -- fileops "$work/top" "${abi[@]}" >expected
    jq -r 'select(.name != "true") | [.call, .errno // "ok", .path // "-", .second_path // empty] | join(" ")' calls |
        sed -n '/\/BEGIN$/,/\/END$/p' | sed '1d;$d' | diff expected -
}

@test "a descriptor from before we came has its path, and the line is out at once" {
    need_bpf
    start_shell
    attach fsusage "$pid"
    echo 'echo text >&6' >&7
    eventually grep -Eq "write +F=1 B=5 +$work/early " out
    rm early
    echo '(echo more) >&6' >&7
    eventually grep -q "$work/early (deleted)" out
}

@test "a call that waited has its mark, and its wait is not CPU time" {
    need_bpf
    fsusage --json -- sh -c 'sleep 0.3 | cat' | jq -c 'select(.name == "cat" and .fd == 0 and .call == "read")' |
        holds '.waited and (.path | startswith("pipe:["))'
    scusage --json -- sleep 0.3 | tail -1 | jq -c '.calls[] | select(.call == "clock_nanosleep")' |
        holds '.wait_ns > 290e6 and .cpu_ns < .wait_ns / 4 and .max_ns >= 300e6'
}

@test "head ends the trace, quietly, though nothing more comes" {
    need_bpf
    start_shell
    background bash -c "set -o pipefail; fsusage -v $pid 2>err | head -1 >out"
    eventually grep -qs 'attached to' err
    echo ':' >&7
    wait "$job"
    [ "$(wc -l <out)" -eq 1 ]
    [ "$(wc -l <err)" -eq 1 ]
}

@test "behind a stalled reader, printed and lost add up to what was made" {
    need_bpf
    start_storm 100000
    attach fsusage --json "$pid"
    kill -STOP "$job"
    kill -CONT "$pid"
    wait "$pid"
    kill -CONT "$job"
    wait "$job"
    # Its last line of output is one more call that is lost.
    lost=$(grep '^{"lost"' out | jq -s 'map(.lost) | add')
    [ $(($(grep -c "\"$work/data\"" out) + lost)) -eq 400001 ]
    grep -q "$lost events lost" err
}

@test "a signal ends us while our reader is stalled" {
    need_bpf
    start_storm 100000
    mkfifo pipe
    exec 7<>pipe
    background fsusage -v "$pid" >pipe 2>err
    eventually grep -q 'attached to' err
    kill -CONT "$pid"
    eventually sleeps_in "$job" pipe_write
    kill -TERM "$job"
    eventually has_ended "$job"
}

@test "a command's status is passed on, and its output kept apart" {
    need_bpf
    run -7 fsusage --output calls -- sh -c 'echo own; exit 7'
    [ "$output" = own ]
    head -1 calls | grep -q execve
    run -143 scusage --output totals -- sh -c 'kill $$'
    grep -q '^kill  *1 ' totals
    refuses 1 "no command 'no-such-command'" fsusage -- no-such-command
}

@test "pids are as our shell sees them, also for a target in a namespace of its own" {
    need_bpf
    background unshare --pid --fork --kill-child sh -c 'while :; do : >marker; sleep 0.05; done'
    eventually test -e marker
    inner=$(pgrep -P "$job")
    attach fsusage --json "$inner"
    eventually grep -q marker out
    grep -m1 marker out | holds ".pid == $inner and .tid == $inner"
}

@test "names in paths stay text" {
    need_bpf
    fsusage -- touch $'a\e[2J\nb\xff' | grep -qF "$work/a\\x1b[2J\\nb\\xff"
    fsusage --json -- touch $'a\e\nb' | jq -c 'select(.call == "utimensat")' | holds '.path | endswith("/a\u001b\nb")'
}

@test "no call is interrupted, and calls under way are shown by thread" {
    need_bpf
    start stuck eintr 60
    fsusage -t 0.1 "$pid"
    scusage --json -t 0.1 "$pid" | holds 'any(.threads[]; .name == "epoll_wait" and .call == "epoll_wait")'
    kill "$job"
    wait "$job"
    grep -Eq '^eintr/early( [a-z_]+=0/0)+$' "$log"
}

@test "a target that is stuck on a dead mount does not hold us" {
    need_bpf
    need_fuse
    start stuck mmap-lock 19
    fsusage -t 0.1 "$pid"
    scusage --json -t 0.1 "$pid" | holds 'any(.threads[]; .call == "mmap")'
    state_is "$pid" S
}
