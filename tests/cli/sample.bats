#!/usr/bin/env bats
# shellcheck source=tests/sampling.bash
source "$BATS_TEST_DIRNAME/../sampling.bash"

# The samples in `out`, or another file, whose folded stack matches a pattern.
weight() {
    awk -v pattern="$1" '$0 ~ pattern { sum += $NF } END { print sum + 0 }' "${2:-out}"
}

@test "hotspots gives 60/30/10" {
    need_sampling
    start hotspots 60
    # 4,000 samples. Without --on-cpu, all the ticks of one wait for a CPU would go to a single stack.
    sample_cpu_time 200 sample --on-cpu "$pid" 60 0.5
    has_hotspots_shares "$(weight ';main;hot_sixty[; ]')" "$(weight ';main;(descend;)+hot_thirty[; ]')" "$(weight ';main;hot_ten[; ]')"
}

@test "every stack of hotspots reaches main, and each thread has every tick" {
    need_sampling
    start hotspots 60 2
    sample_cpu_time 30 sample "$pid" 60
    [ "$(weight ';idle_waiter;')" -eq $((2 * $(weight "^hotspots-$pid;"))) ]
    [ "$(weight "^hotspots-$pid;")" -eq $(($(weight ';main[; ]') + $(weight 'stack not seen'))) ]
    [ "$(id -u)" -ne 0 ] || [ "$(weight 'stack not seen')" -eq 0 ]
    [ "$(grep 'hot_thirty ' out | grep -o descend | wc -l)" -eq 20 ]
    [ "$(grep -c ';idle_waiter;pause[; ]' out)" -eq 2 ]
}

@test "an ordinary user samples a program of their own" {
    need_user_sampling
    start "${as_user[@]}" hotspots 60 1
    "${as_user[@]}" sample "$pid" 0.5 >out
    grep -Eq '^    \+[ +!:|]* [0-9]+ hot_sixty  \(in hotspots\)  hotspots\.c:[0-9]+$' out
    grep -Eq ' idle_waiter  \(in hotspots\)' out
    grep -Eq "hotspots  <$(readelf -n "/proc/$pid/exe" | sed -n 's/.*Build ID: //p')>" out
}

@test "time in the kernel is not charged to user code when it cannot be seen" {
    need_user_sampling
    [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -eq 2 ] || skip 'the kernel can be seen'
    background "${as_user[@]}" dd if=/dev/zero of=/dev/null bs=16M
    pid=$job
    # Its start is user code. After that it spends under a thousandth of its time there.
    eventually awk '/^syscw/ { exit $2 < 2 }' "/proc/$pid/io"
    sample_cpu_time 50 "${as_user[@]}" sample "$pid" 60
    # Of 500 firings of its clock, less than one is expected in user code, and over 7 come once in
    # 10 million runs. A wait for a CPU can add ticks to each: a tenth leaves room for 7 times as many.
    cat out
    [ $(($(weight 'running, stack not seen') * 10)) -gt $(($(weight .) * 9)) ]
}

@test "a thread that wakes often gets its true share, also on our own CPU" {
    need_sampling
    # Its time awake, by the kernel's own account, and the time.
    clocks() { awk -v now="$EPOCHREALTIME" '{ print ($1 + $2) / 1e9, now }' "/proc/$pid/schedstat"; }
    for microseconds in 20 200; do
        start taskset -c 0 antics duty $microseconds
        before=$(clocks)
        taskset -c 0 sample "$pid" 1 --json >out
        awake=$(awk '{ print ($3 - $1) / ($4 - $2) }' <<<"$before $(clocks)")
        kill "$pid"
        # The kernel also counts the wait for a CPU after a wake-up, which no switch shows.
        holds ".threads[0] | .running_samples / .samples | . > 0.08 and . < $awake + 0.08" <out
    done
}

@test "a setuid exec does not end the sampling unsaid" {
    need_root
    need_user_sampling
    install -m 4755 -o 1 "$(command -v hotspots)" program
    [ "$(findmnt -no OPTIONS -T . | grep -c nosuid)" -eq 0 ] || skip 'the folder is mounted nosuid'
    sample -file out -- ./program 1 >/dev/null
    grep -q ' hot_sixty ' out
    "${as_user[@]}" sample -- ./program 1 2>&1 | grep -q 'setuid program, which ended the sampling'
}

@test "a deadlock begun before we came has both stacks, with full counts" {
    need_sampling
    start stuck deadlock 60
    sample "$pid" 0.3 --json >out
    # shellcheck disable=SC2016
    holds '.samples as $all | .samples > 10 and ([.stacks[] | select(.count == $all) | .frames[].function |
        strings | select(startswith("lock_"))] | sort) == ["lock_a_then_b", "lock_b_then_a"]' <out
}

@test "hard stacks reach their thread's start or are marked as cut, however they were built" {
    need_sampling
    for program in stacks stacks-O0 stacks-fp stacks-static; do
        start $program
        eventually sh -c "[ \$(grep -l pause /proc/$pid/task/*/wchan | wc -l) -eq 4 ]"
        sample "$pid" 0.5 --format folded >out
        kill "$pid"
        [ "$(grep '^deep-.*;thread_main;deep;' out | grep -o recurse | wc -l)" -eq 2000 ]
        grep -Eq '^in-handler-.*;thread_main;in_handler;.*;handler;block;pause[; ]' out
        grep -Eq '^huge-blocked-.*;thread_main;huge_blocked;with_huge_frame;block;pause[; ]' out
        grep -Eq '^huge-running-[0-9]+;\[stack cut\];with_huge_frame;spin_on_clock' out
        grep -Eq '^vdso-.*;thread_main;spin_on_clock;.*clock_gettime' out
        [ "$(grep '^vdso-' out | grep -v 'not seen' | grep -vc ';thread_main;')" -eq 0 ]
    done
}

@test "a frame that had to be guessed says so" {
    need_sampling
    start stacks-O0
    sample "$pid" 0.1 >out
    grep -q '^Doubts:.* with guessed frames' out
    grep -q ' handler .*\[guessed\]$' out
}

@test "stripped code has its module and offset, never a neighbour's name" {
    need_sampling
    strip -o bare "$(command -v hotspots)"
    start ./bare 60
    sample "$pid" 0.3 --format folded >out
    offset=$(nm "$(command -v hotspots)" | sed -n 's/^0*\(.*\) t hot_sixty$/\1/p')
    grep -qF ";???@bare+0x$offset " out
}

@test "names come from the file that is mapped, not from one that took its place" {
    need_user_sampling
    cp "$(command -v hotspots)" program
    start "${as_user[@]}" ./program 60
    rm program
    cp "$(command -v stacks)" program
    "${as_user[@]}" sample "$pid" 0.2 --format folded | grep -q ';main;hot_sixty '
}

@test "a command is sampled from its exec to its exit, with its new threads" {
    need_sampling
    sample -file out -- hotspots 0.3 1 >/dev/null
    grep -q '^Taken:.* of 2 threads.*until the process exited' out
    grep -q ' hot_sixty ' out
    grep -q ' idle_waiter ' out
}

@test "a tick waits for its stack, however long the interval" {
    need_sampling
    start hotspots 60
    # With a tenth of a CPU, its first sample comes long after the first tick.
    taskset -pc 0 "$pid"
    renice -n 10 -p "$pid"
    background taskset -c 0 sh -c 'while :; do :; done'
    sample_cpu_time 3 sample "$pid" 60 30000
    [ "$(weight ';main')" -eq 1 ] || [ "$(id -u)" -ne 0 ]
}

@test "a signal gives the report so far" {
    need_sampling
    start hotspots 60
    attach sample "$pid" 600
    kill -INT "$job"
    wait "$job"
    grep -q '^Call graph:' out
}

@test "no call is interrupted, and a stopped process stays so, even if we are killed" {
    need_sampling
    start stuck eintr 60
    supervisor=$job
    sample "$pid" 0.2 >/dev/null
    attach sample "$pid" 600
    kill -KILL "$job"
    kill "$supervisor"
    wait "$supervisor"
    grep -Eq '^eintr/early( [a-z_]+=0/0)+$' "$log"

    start hotspots 60
    kill -STOP "$pid"
    eventually state_is "$pid" T
    sample "$pid" 0.1 --format folded | grep -q ';main'
    state_is "$pid" T
}

@test "churning threads, and a main thread that has exited, are sampled" {
    need_sampling
    start antics churn 2
    sample "$pid" 0.5 --json | holds '(.threads | length) > 2'
    start stuck zombie-leader 60
    sample "$pid" 0.2 --format folded | grep -q '^worker-.*burn_a_little'
}

@test "a held lock is named, and a thread on a dead mount is left as it was" {
    need_fuse
    start stuck fuse-read 19
    sample "$pid" 0.1 --format folded | grep -q '^fuse-stat-.*stat_dead_file'
    state_is "$pid" S
    start stuck mmap-only 19
    sample "$pid" 0.1 >out
    grep -q '^Note: .*its mmap lock is held' out
    grep -q ' \[state D, in m[a-z]*\]$' out
    grep -q '(in \[kernel\])' out
}
