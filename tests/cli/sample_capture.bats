#!/usr/bin/env bats
# What sample takes, by each source, and what the target notices of it.
# shellcheck source=tests/trace.bash
source "$BATS_TEST_DIRNAME/../trace.bash"

@test "ptrace sees running and blocked threads, and new code" {
    need_source ptrace
    sample --source ptrace --format folded -file out -- hotspots 0.5 1 >/dev/null
    grep -q ';main;hot_sixty ' out
    grep -q ';idle_waiter;pause[; ]' out
}

@test "without lockable memory it falls back on ptrace, and says so" {
    need_user_sampling
    start "${as_user[@]}" hotspots 60
    # Each run takes its rings out of the same allowance, until none is left.
    for _ in $(seq 40); do
        attach prlimit_sample "$pid" 60 10
        ! grep -q 'with ptrace' err || break
    done
    eventually grep -q 'using ptrace, since .*: it stops each running thread' err
}

prlimit_sample() {
    exec prlimit --memlock=0 "${as_user[@]}" sample "$@"
}

@test "runs that end at any moment leave the target running, with every signal" {
    need_sampling
    need_source ptrace
    start chores signals 2000
    target=$job signalled=$pid tally=$log
    start hotspots 120 2
    sources=(perf ptrace) signals=(INT TERM KILL)
    RANDOM=1
    for round in $(seq 72); do
        [ "$round" -ne 30 ] || kill -USR1 "$signalled"
        [ "$round" -lt 30 ] || [ "$round" -gt 40 ] && victim=$pid || victim=$signalled
        background sample --source "${sources[round % 2]}" --json "$victim" 0.2 0.2 >/dev/null 2>&1
        sleep "0.0$((RANDOM % 6))$((RANDOM % 10))"
        kill "-${signals[round % 3]}" "$job" 2>/dev/null || true
        wait "$job" 2>/dev/null || true
    done
    wait "$target"
    grep -qx 'got 2000' "$tally"
    eventually is_untraced "$pid"
    eventually state_is "$pid" R
}

@test "under ptrace no call is interrupted, and stopping the sampler does not stop the target" {
    need_source ptrace
    start stuck eintr 60
    supervisor=$job
    sample --source ptrace "$pid" 0.3 >/dev/null
    kill "$supervisor"
    wait "$supervisor"
    grep -Eq '^eintr/early( [a-z_]+=0/0)+$' "$log"

    start hotspots 60
    attach sample --source ptrace "$pid" 60 0.1
    kill -STOP "$job"
    eventually is_untraced "$pid"
    eventually state_is "$pid" R
}

@test "the run ends on time amid STOP and CONT, thread churn and a vfork" {
    need_sampling
    need_source ptrace
    start antics churn 2
    background sh -c "while kill -STOP $pid && sleep 0.01 && kill -CONT $pid; do sleep 0.01; done"
    churner=$pid
    start stuck dstate 60
    for source in perf ptrace; do
        timeout 15 sample --source $source "$churner" 0.3 | grep -q '^Call graph:'
        timeout 15 sample --source $source "$pid" 0.1 --format folded | grep -Eq 'vfork|clone'
    done
}

@test "--once gives one stack of each thread, running or not" {
    need_sampling
    need_source ptrace
    start hotspots 60 3
    for source in perf ptrace; do
        sample --source $source --once --json "$pid" | holds '.samples == 1 and [.threads[].samples] == [1, 1, 1, 1]'
    done
}

@test "--on-cpu leaves out the blocked" {
    need_sampling
    need_source ptrace
    start hotspots 60 3
    for source in perf ptrace; do
        sample --source $source --on-cpu --format folded "$pid" 0.2 >out
        grep -q hot_sixty out
        [ "$(grep -c idle_waiter out)" -eq 0 ]
    done
}

@test "by ptrace, --on-cpu leaves out the time that a thread waits for a CPU" {
    need_source ptrace
    cpu=$(cut -d' ' -f39 /proc/self/stat)
    start taskset -c "$cpu" hotspots 60
    start taskset -c "$cpu" hotspots 60
    start taskset -c "$cpu" hotspots 60
    before=$(cut -d' ' -f1 "/proc/$pid/schedstat")
    sample --source ptrace --on-cpu --format folded "$pid" 1 10 >out
    # A sample for each 10 ms of CPU time, and one as it begins; that time may lag by one more.
    most=$((($(cut -d' ' -f1 "/proc/$pid/schedstat") - before) / 10000000 + 2))
    awk '{ sum += $NF } END { print sum }' out | holds ". > 0 and . <= $most"
}

@test "-wait takes a process that is yet to start, and --children its descendants" {
    need_sampling
    cp "$(command -v hotspots)" "late-$$"
    background sample -wait "late-$$" 0.3 >out
    sampler=$job
    start "./late-$$" 60
    wait "$sampler"
    grep -q ' hot_sixty ' out

    sample --children -file out -- sh -c 'hotspots 0.5; :' >/dev/null
    grep -Eq 'Thread_[0-9]+: hotspots  \[pid [0-9]+\]' out
    grep -q ' hot_sixty ' out
}

@test "root sees the kernel's frames, marked and without their addresses" {
    need_root
    [ -r /proc/self/stack ] || skip 'the kernel shows no stacks'
    start antics threads 0
    background dd if=/dev/zero of=/dev/null bs=16M
    sample "$job" 0.2 --format folded | grep -q ';read;.*_\[k\] '
    sample --once --json "$pid" |
        holds '.stacks[0].frames[-1] | .kernel and .module == "[kernel]" and .offset == null'
    sample --once --json --no-kernel "$pid" | holds '.stacks[0].frames[-1].function == "pause"'
}

@test "a 32-bit program is unwound" {
    need_sampling
    printf '%s\n' 'static volatile int sink;' '__attribute__((noinline)) void inner(void) { for (;;) sink++; }' \
        '__attribute__((noinline)) void outer(void) { inner(); }' 'void start(void) { outer(); }' >narrow.c
    cc -m32 -g -O1 -fomit-frame-pointer -static -nostdlib -fno-pie -Wl,-e,start -o program narrow.c
    background ./program
    eventually grep -qx program "/proc/$job/comm"
    for source in perf ptrace; do
        sample --source $source "$job" 0.1 --format folded | grep -q ';start;outer;inner '
    done
}

@test "the findings name a deadlock, and each mutex with its owner" {
    need_sampling
    start stuck deadlock 60
    sample "$pid" 1.5 10 >out
    grep -q '^  Deadlock: 2 threads wait for each other' out
    grep -Eq 'held by Thread_[0-9]+ \(b-then-a\): Thread_[0-9]+ \(a-then-b\) waited' out
    grep -q '% .*pthread_mutex_lock .* from lock_a_then_b ' out
}

@test "the header tells of the program and the machine, but not of arguments or environment" {
    need_sampling
    SECRET=hunter1 start antics threads 1 hunter2
    sample --once "$pid" >out
    grep -qx "Path: *$(readlink "/proc/$pid/exe")" out
    grep -qx "Build ID: *$(readelf -n "/proc/$pid/exe" | sed -n 's/.*Build ID: //p')" out
    grep -q "^Kernel: .*$(uname -r)" out
    grep -Eq '^Footprint: +[0-9.]+[KM]' out
    [ "$(grep -c hunter out)" -eq 0 ]
}

@test "ptrace does not hold up an exec" {
    need_source ptrace
    background awkward busy-exec 4
    target=$job
    eventually test -s beat
    attach sample --source ptrace "$target" 600 0.1
    rm beat
    has_beaten() { [ "$(wc -c <beat)" -gt 150 ]; }
    eventually has_beaten
}

@test "ptrace leaves a thread that is in the kernel alone, and says what is missing" {
    need_source ptrace
    sample --source ptrace -file out -- dd if=/dev/urandom of=/dev/null bs=1M count=100 2>err
    grep -q '^100+0 records in' err
    grep -q '^Note: .*running stacks are missing, .* run with sudo' out
}

@test "a library that takes another's place gets its own names" {
    need_sampling
    need_source ptrace
    for name in first second; do
        echo "void $name(volatile long *n) { while (--*n) {} } void run(long n) { $name(&n); }" | cc -shared -fPIC -xc -o $name.so -
    done
    cc -xc -o host - <<'END'
#include <dlfcn.h>
#include <time.h>
int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        void *library = dlopen(paths[i], RTLD_NOW);
        while (clock() < i * CLOCKS_PER_SEC / 3) ((void (*)(long))dlsym(library, "run"))(100000);
        dlclose(library);
    }
}
END
    for source in perf ptrace; do
        sample --source $source --format folded -- ./host ./first.so ./second.so >out
        grep -q ';run;first ' out
        grep -q ';run;second ' out
    done
}

@test "a long interval, and one look at a command, still give stacks" {
    need_sampling
    start hotspots 60
    sample "$pid" 0.5 2000 --format folded | grep -q ';main'
    sample --once --format folded -file out -- sleep 1 3>&-
    [ "$(id -u)" -ne 0 ] || [ "$(grep -c 'not seen' out)" -eq 0 ]
}

@test "an mmap lock that sticks during the run gives each thread's call" {
    need_fuse
    timeout 18 sample --children 1.5 -file out -- stuck mmap-only 6 >/dev/null 3>&-
    grep -Eq "^Note: .*\(target\).* lock is held" out
    grep -q ' \[state D, in m[a-z]*\]$' out
}

@test "threads without end do not take memory without end" {
    need_sampling
    sample 60 10 --json -- python3 -c 'import threading, time
for count, seconds in (5000, 0), (3, 0.05):
    for _ in range(count):
        thread = threading.Thread(target=time.sleep, args=(seconds,))
        thread.start()
        thread.join()' 2>err | holds '(.threads | length) < 4500 and any(.threads[]; .tid == 0 and .samples > 0)'
    grep -q 'summed up as thread 0' err
}
