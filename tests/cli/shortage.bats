#!/usr/bin/env bats
# What every tool does when it is itself short of descriptors, memory or processes, or loses a helper.
# shellcheck source=tests/trace.bash
source "$BATS_TEST_DIRNAME/../trace.bash"

# A user of its own, whose processes ulimit -u then counts.
alone=(setpriv --reuid 54917 --regid 54917 --clear-groups)

is_sanitized() {
    ldd "$(command -v ptop)" | grep -q asan
}

need_plain_build() {
    ! is_sanitized || skip 'the sanitizers do not run under a limit on memory'
}

# At the exit, the search for leaks needs descriptors and a process of its own.
without_leak_check() {
    export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0
}

# Starts the targets, and fills `jobs` with pairs: a command, and a pattern that its whole answer has.
prepare_jobs() {
    local leaky logged deadlocked
    head -c 4096 /dev/zero >data
    install -m 644 "$TESTS_DIR/fixtures/prof-v1.recording" profile
    start "${user[@]}" leaky 600 && leaky=$pid
    start "${user[@]}" mallocdebug -- leaky 600 && logged=$pid && started+=("$pid")
    start "${user[@]}" stuck deadlock 600 && deadlocked=$pid
    jobs=(
        "ptop --json -n 1 -p $leaky --record recording" '"name":"leaky"'
        "ptop --why $deadlocked" '[Dd]eadlock'
        "vmmap $leaky" '^bss .*libc\.so'
        "sample $leaky 0.02" '__libc_start_main'
        "heap $leaky" '^ +712 +10 '
        "leaks $leaky" '17 leaks'
        "mallochistory $logged -allBySize" 'leak_singles'
        'mallocdebug --summary -- leaky 0' 'filled \(leaky\.c'
        'fsusage --record recording -- head -c 0 data' "openat .*$PWD/data"
        "prof record -t 0.02 -o recording $leaky" 'samples? in recording'
        'prof report profile' ' main'
    )
    eventually sleeps_in "$leaky" 'sleep\|pause'
}

# usage: sweep RESOURCE CAUSE FIRST NEXT: raises the limit, by the arithmetic NEXT, until each job works.
# Until then it must fail with one line that matches CAUSE. It never takes a weaker source for it.
sweep() {
    local i limit words status failure refusals=0 line
    for ((i = 0; i < ${#jobs[@]}; i += 2)); do
        read -ra words <<<"${jobs[i]}"
        failure=1
        [ "${words[0]}" != leaks ] || failure=2
        for ((limit = $3; ; limit = $4)); do
            status=0
            "${user[@]}" prlimit "--$1=$limit" "${words[@]}" >out 2>err 3>&- 4>&- || status=$?
            echo "${jobs[i]}, with $1=$limit: status $status, $(<err)"
            ! compgen -G 'recording.*' || return 1
            # It has not got as far as main.
            [ $status -ne 127 ] || continue
            [ ${#user[@]} -gt 0 ] || ! grep -q ': using ' err || return 1
            [ $status -eq $failure ] || break
            # What a run says anyway may come first.
            mapfile -t line < <(grep -v -e ': using ptrace, since BPF needs root' -e ': with tracefs, only the time' err)
            [ ${#line[@]} -eq 1 ]
            [[ ${line[0]} =~ ^${words[0]}:\ .*$2 ]]
            refusals=$((refusals + 1))
        done
        [ $status -eq $((failure - 1)) ]
        cat out err | grep -Eq -- "${jobs[i + 1]}" || { head -50 out && return 1; }
    done
    [ $refusals -ge $((${#jobs[@]} / 2)) ]
}

# usage: killing_at CALL COMMAND...: whichever of its processes makes that call gets SIGKILL.
killing_at() {
    strace -f -o /dev/null -e "trace=$1" -e "inject=$1:signal=KILL" "${@:2}"
}

# usage: ends_with STATUS PATTERN: so does `job`, with one line in `err`.
ends_with() {
    local status=0
    eventually has_ended "$job"
    wait "$job" || status=$?
    cat err
    [ $status -eq "$1" ] && [ "$(grep -vc 'attached to' err)" -eq 1 ] && grep -Eq "$2" err
}

@test "with few descriptors, root gets the whole answer or the cause" {
    need_namespace
    without_leak_check
    user=()
    prepare_jobs
    sweep nofile 'ulimit -n' 4 'limit < 12 ? limit + 1 : limit * 3 / 2'
}

@test "the tools for root only also name a lack of descriptors or address space" {
    need_namespace
    need_bpf
    need_source tracefs
    without_leak_check
    user=()
    jobs=(
        'scusage -- true' 'execve'
        'scusage --source tracefs -- true' 'execve'
        'systrace -- leaky 0' 'leaky'
        'probe pid::leak_singles: -- leaky 0' 'leak_singles'
    )
    sweep nofile 'ulimit -n' 5 'limit * 3 / 2'
    is_sanitized || sweep as 'ran out of memory; raise ulimit -v' $((16 << 20)) 'limit * 3 / 2'
}

@test "with few descriptors, a user gets the whole answer or the cause" {
    need_namespace
    need_user_sampling
    without_leak_check
    user=("${alone[@]}")
    prepare_jobs
    sweep nofile 'ulimit -n' 4 'limit < 12 ? limit + 1 : limit * 3 / 2'
}

@test "so does a user who may start few processes" {
    need_namespace
    need_user_sampling
    without_leak_check
    user=("${alone[@]}")
    prepare_jobs
    sweep nproc 'ulimit -u' "$(($(pgrep -cwU 54917) + 1))" 'limit + 1'
}

@test "with little address space there is the whole answer or the cause" {
    need_namespace
    need_plain_build
    user=()
    prepare_jobs
    sweep as 'ran out of memory; raise ulimit -v' $((8 << 20)) 'limit * 5 / 4'
}

@test "and with little memory for data" {
    need_namespace
    need_plain_build
    user=()
    prepare_jobs
    # A command that we launch has the same limit, and mallocdebug's log needs some.
    sweep data 'ran out of memory; raise ulimit -d' $((6 << 20)) 'limit * 5 / 4'
}

@test "memory that a library cannot have does not end as frames without names" {
    need_sampling
    need_plain_build
    start leaky 600
    eventually sleeps_in "$pid" 'sleep\|pause'
    sample --format folded "$pid" 0.02 | grep -q ';__libc_start_call_main;' || skip 'libc has no debug file'
    user=()
    jobs=("sample --format folded $pid 0.02" ';__libc_start_call_main;')
    sweep data 'ran out of memory' $((8 << 20)) 'limit + (1 << 20)'
}

@test "an allocation that fails is one line, with the failure status" {
    is_sanitized || skip 'it takes the allocator of the sanitizers'
    head -c 4M /dev/zero | tr '\0' x >large
    export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=1:log_path=$work/refusals
    refuses 2 '^leaks: this tool ran out of memory; ' leaks --suppressions large 1
}

@test "a low soft limit on descriptors is raised for us, and not for the command" {
    start antics threads 0
    prlimit --nofile=5:100 vmmap "$pid" 3>&- 4>&- | grep -q 'libc\.so'
    [ "$(prlimit --nofile=50:100 mallocdebug -- sh -c 'ulimit -Sn')" -eq 50 ]
}

@test "ptop marks the refreshes for which it lacks descriptors, and goes on printing and recording" {
    need_sampling
    start antics threads 2
    background ptop --json -d 0.02 -H -p "$pid" --record recording >out 2>err
    whole='(.system.partial | not) and (.processes | length == 3 and all(.user == "'$(id -un)'"))'
    eventually last_refresh_holds "$whole"
    prlimit --pid "$job" --nofile=4:
    eventually last_refresh_holds .system.partial
    prlimit --pid "$job" --nofile=100:
    eventually last_refresh_holds "$whole"
    kill -INT "$job"
    ends_with 0 '^ptop: this refresh is partial: .*out of file descriptors'
    holds ".system.partial or ($whole)" <out
    ptop --json -H --replay recording | cmp - out
    ptop -b --replay recording | grep -q '^PARTIAL: .*out of file descriptors'
}

last_refresh_holds() {
    tail -2 out | head -1 | holds "$1" >/dev/null 2>&1
}

@test "ptop's list and the views that it opens show a lack of descriptors, and outlast it" {
    need_namespace
    start antics threads 0
    open 120 24 "ptop -d 0.05 -p $pid"
    shows 'antics threads'
    prlimit --pid "$(tool_pid ptop)" --nofile=4:
    shows '^PARTIAL .*out of file descriptors'
    keys v
    shows 'ran out of file descriptors'
    keys w
    shows '^Why '
    shows '^this tool ran out of file descriptors'
    prlimit --pid "$(tool_pid ptop)" --nofile=100:
    shows 'is not stuck'
    back_to 'antics threads'
    hides PARTIAL
    keys v
    shows 'libc\.so|antics'
    is_not_shown 'ran out of'
    keys q
    shows '^ended with 0'
}

@test "memory that runs out later ends the run, and the flight recorder is written" {
    need_sampling
    need_plain_build
    start hotspots 60
    attach prof_record -i 0.1 --window 600 -o recording "$pid"
    prlimit --pid "$job" --as=$((($(awk '/^VmSize/ { print $2 }' "/proc/$job/status") + 2048) << 10))
    ends_with 1 '^prof: this tool ran out of memory; raise ulimit -v'
    prof report recording >out
    grep -q hot_sixty out
    grep -q 'ran out of memory' out
}

prof_record() {
    exec prof record "$@"
}

@test "a view that runs out of memory gives the terminal back" {
    need_namespace
    need_plain_build
    start antics threads 0
    # shellcheck disable=SC2016
    open 120 60 'stty -g >before; ptop -H -d 0.02; status=$?; stty -g >after; (exit $status)'
    shows antics
    prlimit --pid "$(tool_pid ptop)" --data=1
    start antics threads 1000
    shows '^ended with 1'
    shows '^ptop: this tool ran out of memory'
    is_not_shown antics
    cmp before after
}

@test "a reader that is killed during a read is named, and no answer is given" {
    need_namespace
    without_leak_check
    start stuck deadlock 600
    for line in 'ptop -b -n 1' "ptop --why $pid" "vmmap $pid" "sample $pid 0.02" "heap $pid" "prof record -t 0.02 -o recording $pid"; do
        # shellcheck disable=SC2086
        refuses 1 'the helper that reads files was killed by SIGKILL' killing_at sendmsg $line
    done
}

@test "so is a helper that stops the target" {
    need_namespace
    need_user_sampling
    without_leak_check
    start "${as_user[@]}" antics threads 0
    idle=$pid
    start "${as_user[@]}" hotspots 60
    for line in "heap $idle" "sample --source ptrace $pid 20" "scusage --source ptrace -t 5 $pid"; do
        # shellcheck disable=SC2086
        refuses 1 ': the (helper|tracing process) .*was killed by SIGKILL' killing_at ptrace "${as_user[@]}" $line
    done
}

@test "sample still reports what it had when its helper is killed" {
    need_source ptrace
    start hotspots 60
    sample --source ptrace "$pid" 30 >out 2>errors &
    job=$!
    eventually pgrep -P $job -x auscult-sampler
    helper=$(pgrep -P $job -x auscult-sampler)
    # It sleeps at least once for each stack that it takes.
    eventually awk '/^voluntary/ { exit $2 < 200 }' "/proc/$helper/status"
    kill -KILL "$helper"
    wait $job || status=$?
    [ "$status" -eq 1 ]
    grep -q 'the helper that stops threads was killed by SIGKILL' errors
    grep -q hot_sixty out
}

@test "so is a recording's writer or a tracer, and what was recorded can be replayed" {
    need_source ptrace
    head -c 4096 /dev/zero >data
    start filestorm data 1000000000 0 1000
    for helper in writer tracer; do
        attach fsusage --source ptrace --record $helper "$pid"
        eventually sh -c "fsusage --replay $helper 2>&1 | grep -q openat"
        kill -KILL "$(pgrep -P "$job" -x auscult-$helper)"
        ends_with 1 '(helper that writes it|tracing process) was killed by SIGKILL'
        fsusage --replay $helper | grep -q openat
        eventually is_untraced "$pid"
    done
}
