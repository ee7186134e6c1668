#!/usr/bin/env bats
# scusage's figures.
# shellcheck source=tests/trace.bash
source "$BATS_TEST_DIRNAME/../trace.bash"

# Each gets a directory of its own, as it was before. What waits for others varies from run to run.
check_counts() {
    for job in 'filestorm data 1000' 'tar cf archive tree' 'git hash-object tree/a tree/b' \
        'sqlite3 base create\ table\ t\(a\)\;insert\ into\ t\ values\(1\)'; do
        for run in one two; do
            rm -rf $run
            mkdir -p $run/tree
            head -c 4096 /dev/zero | tee $run/tree/{a,b} >$run/data
        done
        (cd one && eval "scusage --source $source --json --output ../counts -- $job" >/dev/null)
        (cd two && eval "strace -f -qq -e signal=none -o ../traced $job" >/dev/null)
        tail -1 counts | holds '.final and .lost == 0 and all(.calls[]; .p50_ns <= .p99_ns and .p99_ns <= .max_ns)'
        diff <(tail -1 counts | jq -r '.calls[] | "\(.count) \(.call)"' | grep -v getrandom | sort) \
            <(awk '{ sub(/\(.*/, "", $2); print $2 }' traced | grep -vE 'exit_group|getrandom' | sort | uniq -c | sed 's/^ *//' | sort)
        [ "$(tail -1 counts | jq '[.calls[].errnos.ENOENT // 0] | add')" -eq "$(grep -c ' = -1 ENOENT' traced)" ]
    done
}

@test "counts and errors equal strace's, on filestorm, tar, git and sqlite3" {
    with_each_source check_counts
}

check_waits() {
    scusage --source "$source" --json -- sleep 0.3 | tail -1 >totals
    jq -c '.calls[] | select(.call == "clock_nanosleep")' totals |
        holds '.wait_ns > 200e6 and .cpu_ns < .wait_ns / 2 and .max_ns >= 300e6 and (.histogram | length == 1 and .[0].from_ns > 250e6)'
    holds '.idle_ns > 200e6 and .context_switches >= 1 and .preemptions <= .context_switches and .faults > 10 and .system_ns > 0' <totals
    [ "$source" = tracefs ] || holds '.minor_faults + .major_faults == .faults' <totals
}

@test "a wait is not CPU time, and the header counts threads that have exited" {
    with_each_source check_waits
}

check_user_time() {
    scusage --source "$source" --json -- sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done' | tail -1 |
        holds '.user_ns > 10e6 and .user_ns > .system_ns'
}

@test "computing is user time" {
    with_each_source check_user_time
}

check_threads() {
    start_reader
    attach scusage --source "$source" --json -s 50ms "$target"
    eventually grep -q '/old"' out
    grep -m1 '/old"' out | holds ".threads[0] | .tid == $target and .call == \"read\" and .elapsed_ns == null and .waited_ns > 0"
    echo >&7
    eventually grep -q '/new"' out
    grep -m1 '/new"' out | holds ".threads[0] | .path == \"$PWD/new\" and .elapsed_ns > 0 and .count > 0"
}

@test "each thread has its call, its path and its wait" {
    with_each_source check_threads
}

check_thread_ends() {
    start python3 -c 'import os, socket
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
print(server.getsockname()[1], "\nready", os.getpid(), flush=True)
client.recv(1)'
    attach scusage --source "$source" --json -s 50ms "$pid"
    eventually grep -q '"call":"recvfrom".*"path":"socket' out
    grep -m1 '"path":"socket' out | holds ".threads[0].endpoints | endswith(\"127.0.0.1:$(head -1 "$log" | xargs)\")"
}

@test "a thread that waits on a socket has its ends" {
    with_each_source check_thread_ends
}

@test "idle threads and their waits can be hidden" {
    need_source ptrace
    start antics threads 3
    scusage --json -t 0.3 "$pid" | holds '(.threads | length) == 4 and all(.threads[]; .idle and .call == "pause")'
    scusage --json -t 0.3 --hide-idle "$pid" | holds '.threads == []'
    scusage --hide-idle -- sleep 0.1 >out
    grep -q '^execve ' out
    run ! grep -q nanosleep out
}

@test "it sorts by count or time, and -l prints only each interval's calls" {
    need_source ptrace
    scusage --json -o time -- sleep 0.3 | tail -1 | holds '.calls | map(.total_ns) | . == (sort | reverse)'
    scusage --json -- sleep 0.1 | tail -1 | holds '.calls | map(.count) | . == (sort | reverse)'
    start_shell
    attach scusage -l -s 50ms "$pid"
    echo 'umask 22' >&7
    eventually grep -q '^umask ' out
    echo 'cd /' >&7
    eventually grep -q '^chdir ' out
    kill "$job"
    wait "$job"
    [ "$(sed '/^Total for/,$d' out | grep -c '^umask ')" -eq 1 ]
    sed -n '/^Total for/,$p' out | grep -q '^umask '
}
