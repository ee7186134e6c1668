#!/usr/bin/env bats
# Whom fsusage and scusage trace, and what that does to the target and to the machine.
# shellcheck source=tests/trace.bash
source "$BATS_TEST_DIRNAME/../trace.bash"

check_children() {
    mkfifo orders
    exec 7<>orders
    start sh -c '(read -r line <orders; : >by-old-child) & echo "ready $$"; wait; (: >by-new-child); read -r line <orders'
    attach fsusage --source "$source" "$pid"
    echo >&7
    eventually grep -q "$PWD/by-old-child" out
    eventually grep -q "$PWD/by-new-child" out
}

@test "children are followed, those that exist and those to come" {
    with_each_source check_children
}

check_thread_exec() {
    echo text >good
    fsusage --source "$source" --json --output calls -- chores thread-exec >/dev/null
    jq -c "select(.path == \"$PWD/good\")" calls | holds '.name == "cat" and .pid == .tid'
    jq -c 'select(.call == "execve" and .name == "chores" and .errno == null)' calls | holds '.path | endswith("/cat")'
}

@test "a thread that executes a program goes on as the process" {
    with_each_source check_thread_exec
}

check_names() {
    cp "$(command -v sh)" "by-$source"
    background "./by-$source" -c 'while :; do : >first; sleep 0.05; done'
    first=$job
    eventually test -e first
    attach fsusage --source "$source" "y-$source"
    eventually grep -q "$PWD/first" out
    kill "$first"
    background sh -c 'while :; do : >stranger; sleep 0.05; done'
    background "./by-$source" -c 'while :; do : >second; sleep 0.05; done'
    eventually grep -q "$PWD/second" out
    run ! grep -q stranger out

    cp "by-$source" "late-$source"
    attach fsusage --source "$source" --wait "late-$source"
    background "./late-$source" -c 'while :; do : >third; sleep 0.05; done'
    eventually grep -q "$PWD/third" out
}

@test "a name takes in later processes too, and can be waited for" {
    need_namespace
    with_each_source check_names
}

check_exclusion() {
    echo text >good
    fsusage --source "$source" --json --output calls -e cat -- sh -c 'cat good; head good; :' >/dev/null
    jq -sc "map(select(.path == \"$PWD/good\").name) | unique" calls | holds '. == ["head"]'
    scusage --source "$source" --json -e sleep -- sh -c 'sleep 0.01; :' | holds 'all(.calls[]; .call != "clock_nanosleep")'
}

@test "-e leaves processes out" {
    need_namespace
    with_each_source check_exclusion
}

@test "targets that cannot go together are refused" {
    refuses 2 '-e needs the processes' fsusage -e
    refuses 2 'not both' scusage 1 -- true
    refuses 2 'not both' fsusage --cgroup / 1
    refuses 1 "there is no cgroup 'no/such'" scusage --cgroup no/such
    refuses 1 'the whole system needs BPF or tracefs; run with sudo' "${as_user[@]}" fsusage
    # shellcheck disable=SC2046
    refuses 2 'more than 32 names' fsusage --wait $(seq -f 'name%g' 33)
}

check_namespaces() {
    background unshare --pid --fork --kill-child sh -c 'while :; do : >marker; sh -c ": >young; exec sleep 0.3"; done'
    eventually test -e marker
    inner=$(pgrep -P "$job")
    attach fsusage --source "$source" --json "$inner"
    eventually grep -q marker out
    grep -m1 marker out | holds ".pid == $inner and .tid == $inner"
    eventually grep -q "\"pid\":[0-9].*young" out
    grep -m1 "\"pid\":[0-9].*young" out | holds ".pid > $inner"

    fsusage --source "$source" --json --output calls -- sh -c 'sh -c "echo \$\$ >own"; :'
    grep -m1 /own calls | holds ".pid == $(cat own)"
}

@test "pids are as our shell sees them, also for a target in a namespace of its own" {
    need_namespace
    with_each_source check_namespaces
}

check_feedback() {
    background bash -c "set -o pipefail; fsusage --source $source -v \$\$ 2>err | cat | cat >out"
    shell=$job
    eventually grep -qs 'attached to' err
    eventually grep -q 'leaving out .*(cat), which carries our output' err
    kill "$(pgrep -P "$shell" -x fsusage)"
    wait "$shell"
    run ! grep -q ' cat$' out

    mkfifo pipe
    background cat pipe
    run -1 --separate-stderr sh -c "exec 7>pipe; until readlink /proc/$job/fd/* | grep -q /pipe$; do :; done; fsusage --source $source $job >&7"
    # shellcheck disable=SC2154
    [[ $stderr == *'(cat) carries our output'* ]]
    refuses 1 'is this tool itself' sh -c "exec fsusage --source $source \$\$"
}

@test "neither we nor what carries our output is traced" {
    with_each_source check_feedback
}

check_head() {
    start_shell
    background bash -c "set -o pipefail; fsusage --source $source -v $pid 2>err | head -1 >out"
    eventually grep -qs 'attached to' err
    echo ':' >&7
    wait "$job"
    [ "$(wc -l <out)" -eq 1 ]
    [ "$(grep -vc 'with tracefs, ' err)" -eq 1 ]
    eventually is_untraced "$pid"
}

@test "head ends the trace, quietly, though nothing more comes" {
    with_each_source check_head
}

# The longer the paths, the sooner the buffers are full. That of tracefs must not be, so it is paced.
check_loss() {
    local rounds=5000 deep=.
    for _ in $(seq 14); do deep+=/$(printf 'd%.0s' $(seq 250)); done
    [ "$source" != bpf ] || rounds=15000
    mkdir -p "$deep"
    : >"$deep/good"
    start env -C "$deep" chores alternate $rounds
    target=$job
    attach fsusage --source "$source" --json -f pathname,filesys --path "$PWD/d" "$pid"
    kill -STOP "$job"
    kill -USR1 "$pid"
    wait "$target"
    kill -CONT "$job"
    wait "$job"
    lost=$(grep '^{"lost"' out | jq -s 'map(.lost) | add')
    [ $(($(grep -c '^{"time"' out) + lost)) -eq $((3 * rounds)) ]
    grep -q "$lost events lost" err
    run ! grep -Eq '/good".*"errno":"|/bad".*"errno":null' out
}

@test "behind a stalled reader the target runs on, and printed and lost add up to what was made" {
    with_each_source check_loss
}

check_stalled_signal() {
    start_storm 100000
    mkfifo pipe
    exec 7<>pipe
    background fsusage --source "$source" -v "$pid" >pipe 2>err 7<&-
    eventually grep -q 'attached to' err
    kill -CONT "$pid"
    eventually sleeps_in "$job" pipe_write
    kill -TERM "$job"
    eventually has_ended "$job"
}

@test "a signal ends us while our reader is stalled" {
    with_each_source check_stalled_signal
}

check_eintr() {
    start stuck eintr 60
    supervisor=$job
    fsusage --source "$source" -t 0.1 "$pid"
    attach scusage --source "$source" --json -s 50ms "$pid"
    eventually grep -q '"name":"epoll_wait","count":0,"call":"epoll_wait"' out
    for tid in /proc/"$pid"/task/*; do kill -WINCH "${tid##*/}"; done
    so_far=$(wc -l <out)
    eventually awk "END { exit NR < $so_far + 2 }" out
    helper=$(tracer_of "$job")
    kill -KILL "$job"
    # By ptrace, the helper stays for the deadlines of the waits that the signals have woken.
    [ "$source" = ptrace ] || eventually is_untraced "$pid"
    kill "$supervisor"
    wait "$supervisor"
    eventually has_ended "$helper"
    grep -Eq '^eintr/early( [a-z_]+=0/0)+$' "$log"
}

@test "no call is interrupted by our coming, by a signal that is ignored, or by our death" {
    with_each_source check_eintr
}

check_stuck() {
    for mode in mmap-lock exec-lock dstate; do
        start stuck $mode 19
        supervisor=$job
        attach scusage --source "$source" --json "$pid"
        kill -INT "$job"
        wait "$job"
        [ $mode != mmap-lock ] || [ "$source" != bpf ] || holds 'any(.threads[]; .call == "mmap")' <out
        [ $mode != dstate ] || holds 'any(.threads[]; .call == "vfork" or .call == "clone")' <out
        kill "$supervisor"
        wait "$supervisor"
    done
}

@test "a target that holds its locks, or is in vfork, does not hold us" {
    need_fuse
    with_each_source check_stuck
}

@test "an ordinary user gets ptrace, and is told why and at what cost" {
    need_source ptrace
    run -0 --separate-stderr "${as_user[@]}" fsusage -- cat /etc/passwd
    [[ $output == *openat*/etc/passwd* ]]
    [[ $stderr =~ ^fsusage:\ using\ ptrace,\ since\ .*BPF.*:\ it\ stops\ the\ target[^$'\n']*$ ]]
}

@test "without BTF the source is tracefs" {
    need_namespace
    need_source tracefs
    [ -d /sys/kernel/btf ] || skip 'the kernel has no BTF to hide'
    run -0 unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf && fsusage -- true'
    [[ $output == *'using tracefs, since '*BPF*': each call costs'*execve* ]]
}

@test "ptrace passes on every signal, in order, even if we are killed meanwhile" {
    need_source ptrace
    for ending in none KILL; do
        start chores signals 2000
        target=$job
        attach scusage --source ptrace --json -s 20ms "$pid"
        kill -USR1 "$pid"
        if [ $ending = KILL ]; then
            eventually grep -q rt_sigreturn out
            kill -KILL "$job" "$(tracer_of "$job")" || true
        fi
        wait "$target"
        grep -qx 'got 2000' "$log"
    done
}

@test "under ptrace a process stops and continues, and one that was stopped stays so" {
    need_source ptrace
    start antics threads 2
    attach fsusage --source ptrace "$pid"
    kill -STOP "$pid"
    eventually state_is "$pid" t
    kill -CONT "$pid"
    eventually state_is "$pid" S
    kill -STOP "$pid"
    eventually state_is "$pid" t
    refuses 1 'is already traced by' scusage --source ptrace "$pid"
    kill "$job"
    wait "$job"
    eventually state_is "$pid" T
    eventually is_untraced "$pid"
}

@test "ptrace does not cut a write short, even one that is woken and waits for a CPU" {
    need_source ptrace
    mkfifo pipe
    exec 7<>pipe
    cpu=$(cut -d' ' -f39 /proc/self/stat)
    background taskset -c "$cpu" chrt --idle 0 chores big-write >pipe 2>result
    target=$job
    eventually sleeps_in "$target" pipe_write
    attach fsusage --source ptrace "$target"
    background sh -c 'sleep 0.1; exec dd if=pipe of=/dev/null bs=4096'
    run taskset -c "$cpu" timeout 0.6 sh -c 'while :; do :; done'
    wait "$target"
    [ "$(cat result)" = 'wrote 1048576' ]
}

@test "ptrace takes in a thread that has left a large write and never rests" {
    need_source ptrace
    mkfifo pipe
    exec 7<>pipe
    background python3 -c 'import os
os.write(1, bytes(1 << 20))
while True: os.access("busy", 0)' >pipe
    target=$job
    eventually sleeps_in "$target" pipe_write
    attach fsusage --source ptrace "$target"
    background cat pipe >/dev/null
    eventually grep -q /busy out
}

@test "ptrace does not deadlock with an exec" {
    need_source ptrace
    background awkward exec-loop
    for _ in $(seq 25); do
        timeout 10 fsusage --source ptrace -f exec -t 20ms "$job" >/dev/null
    done
    rm beat
    eventually test -s beat
}

@test "under ptrace an ignored signal never ends a wait that has no timeout" {
    need_source ptrace
    for wait in epoll aio; do
        run -0 fsusage --source ptrace --output /dev/null -- awkward $wait
        [ "$output" = '0 interruptions' ]
    done
}

@test "ptrace follows what a thread starts before it can be attached" {
    need_source ptrace
    mkfifo pipe
    exec 7<>pipe
    background awkward late-fork >pipe
    target=$job
    eventually sleeps_in "$target" pipe_write
    attach fsusage --source ptrace "$target"
    head -c 1048576 <&7 >/dev/null
    eventually grep -q "ENOENT.*$PWD/done" out
    : >"done"
    wait "$target"
}

check_fexec() {
    fsusage --source "$source" -f exec --json -- awkward fexec >calls
    jq -r 'select(.call == "execveat").path' calls | grep -Eqx '(/usr)?/bin/true'
}

@test "a program that is executed by its descriptor has its path" {
    with_each_source check_fexec bpf ptrace
}

@test "tracefs keeps up with renames, and its paths do not grow with each chdir" {
    need_source tracefs
    fsusage --source tracefs --json -- awkward renames 10000 >calls
    [ "$(grep -c '"call":"rename' calls)" -eq 10000 ]
    fsusage --source tracefs --json -- awkward wander 2000 >calls
    jq -s . calls | holds "(map(select(.call == \"chdir\")) | length) == 4000 and all(.path | length < ${#PWD} + 200)"
}

@test "tracefs gives a name in any script whole, or marks it as cut" {
    need_source tracefs
    : >name-привет
    fsusage --source tracefs --json --path "$PWD/name-" -- cat name-привет >calls
    jq -s . calls | holds 'length > 0 and all(.path_cut or (.path | endswith("/name-привет")))'
}

@test "a recording is not overwritten by the output, nor by its own replay" {
    cp "$BATS_TEST_DIRNAME/../fixtures/fsusage-v1.recording" kept
    refuses 2 'would overwrite the recording' fsusage --replay kept --output ./kept
    refuses 2 'would overwrite the recording' fsusage --replay kept --record kept
    refuses 2 'would overwrite the recording' scusage --record new --output new -- true
    cmp kept "$BATS_TEST_DIRNAME/../fixtures/fsusage-v1.recording"
}

tracefs_state() {
    cat tracefs/{tracing_on,set_event,set_event_pid,trace_clock,buffer_size_kb,trace_options,dynamic_events}
    ls tracefs/instances
}

is_as_before() {
    tracefs_state | diff before -
}

@test "tracefs leaves nothing behind, spares other copies, and is swept after a SIGKILL" {
    need_namespace
    need_source tracefs
    mounts=$(cat /proc/self/mountinfo)
    start_shell
    attach fsusage --source tracefs "$pid"
    [ "$(cat "/proc/$(tracer_of "$job")/mountinfo")" = "$mounts" ]
    tracer=$(tracer_of "$job")
    kill "$job"
    eventually has_ended "$tracer"

    mkdir tracefs
    mount -t tracefs none tracefs
    tracefs_state >before
    run ! grep -q auscult before
    attach fsusage --source tracefs "$pid"
    tracer=$(tracer_of "$job")
    scusage --source tracefs -- true | grep -q '^execve '
    echo ': >still-seen' >&7
    eventually grep -q still-seen out
    kill -KILL "$job"
    eventually has_ended "$tracer"
    eventually is_as_before

    attach fsusage --source tracefs "$pid"
    tracer=$(tracer_of "$job")
    kill -KILL "$tracer"
    eventually has_ended "$job"
    grep -q 'the tracing process was killed' err
    eventually has_ended "$tracer"
    [ "$(cat tracefs/instances/auscult_*/tracing_on | sort -u)" = 0 ]
    scusage --source tracefs -- true >/dev/null
    eventually is_as_before
    umount tracefs
}

@test "a sweep spares an instance that another tool is still making" {
    need_source tracefs
    need_namespace
    mkdir tracefs && mount -t tracefs none tracefs
    instance=tracefs/instances/auscult_0000000000000400
    start python3 -c 'import fcntl, os, signal, sys
fcntl.lockf(os.open("tracefs/instances", os.O_RDONLY), fcntl.LOCK_SH, 1, 0x400 >> 2)
os.mkdir(sys.argv[1])
print("ready", os.getpid(), flush=True)
signal.pause()' $instance
    scusage --source tracefs -- true >/dev/null
    [ -d $instance ]
    kill "$pid"
    eventually has_ended "$pid"
    scusage --source tracefs -- true >/dev/null
    [ ! -d $instance ]
    umount tracefs
}

@test "an overflow of tracefs's buffer is told, and pairs no call with another's result" {
    need_source tracefs
    : >good
    start chores alternate 400000
    target=$job
    attach fsusage --source tracefs --failed "$pid"
    tracer=$(tracer_of "$job")
    kill -STOP "$tracer"
    kill -USR1 "$pid"
    wait "$target"
    kill -CONT "$tracer"
    wait "$job"
    grep -q 'is an estimate' err
    grep -q '\[lost\]' out
    grep -q '/bad ' out
    run ! grep -Eq '/good |close' out
}
