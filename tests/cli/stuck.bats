#!/usr/bin/env bats
# ptop on a sick machine, and what it says of why.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

finding_holds() {
    ptop --json --why "$1" | jq -c '.findings[0]' | holds "$2"
}

@test "in every stuck mode all is listed, the row is marked, and the pipe is let go" {
    need_fuse
    start antics name bystander
    for case in mmap-lock:mmap_lock mmap-only:mmap_lock exec-lock:mmap_lock fuse-read:fuse dstate:vfork \
        deadlock:mutex flock:file_lock; do
        start stuck "${case%:*}" 19
        timeout 15 sh -c 'ptop --json -n 1 | cat' | holds "any(.processes[]; .command == \"antics name bystander\")
            and any(.processes[]; .pid == $pid and .name == \"target\" and .stuck_on == \"${case#*:}\")"
        ptop -b -n 1 | grep -Eq "^ *$pid .*\[STUCK: .*\] target"
        run ! grep -qsx auscult-reader /proc/[0-9]*/comm
        kill "$job"
        wait "$job"
    done
}

@test "however many are stuck, there is one reader, and the others have their command lines" {
    need_fuse
    for _ in $(seq 12); do start stuck mmap-lock 19; done
    start antics name bystander
    background ptop --json -d 0.05 >out
    eventually sh -c '[ $(wc -l <out) -ge 3 ]'
    head -1 out | holds '.system.stuck == 12 and any(.processes[]; .command == "antics name bystander")'
    [ "$(cat /proc/[0-9]*/comm 2>/dev/null | grep -cx auscult-reader)" -le 1 ]
}

@test "an idle thread is not stuck" {
    start stuck eintr 60
    finding_holds "$pid" '.stuck == false and .cause == null'
    ptop --json -n 1 -p "$pid" | holds '.processes[0].stuck == false'
    need_namespace
    [ "$(ptop --stuck)" = 'Nothing is stuck.' ]
}

@test "a deadlock is named, with both threads, also to an ordinary user and across a namespace" {
    need_user_sampling
    start "${as_user[@]}" stuck deadlock 60
    "${as_user[@]}" ptop --why "$pid" >out
    grep -q '^Deadlock: 2 threads' out
    grep -Eq '\(a-then-b\) .* waits for the mutex at 0x[0-9a-f]+, held by thread [0-9]+ \(b-then-a\)' out
    grep -q "Root would add the kernel's stacks" out
    need_root
    start unshare --pid --fork --mount-proc --kill-child stuck deadlock 60
    finding_holds "$(pgrep -P "$(pgrep -P "$job")")" '.cause == "deadlock" and .guess == false
        and (.waits[0].kernel_stack | length) > 0'
}

@test "a mutex whose owner has exited" {
    need_sampling
    start antics orphan-mutex
    eventually sleeps_in "$pid" futex
    finding_holds "$pid" '.cause == "mutex" and (.summary | test("which has exited"))'
}

@test "file locks name their holder, even when the one who took it has gone" {
    need_sampling
    start antics posix-lock posix
    eventually sleeps_in "$pid" 'lock\|setlk'
    finding_holds "$pid" ".cause == \"file_lock\" and (.waits[0] | .path == \"$work/posix\" and .holders[0].pid == $job)"

    start sh -c 'exec 9>bsd; flock 9; echo "ready $$"; exec sleep 600'
    background flock bsd true
    eventually sleeps_in "$job" lock
    finding_holds "$job" ".waits[0].call == \"flock\" and [.waits[0].holders[].pid] == [$pid]"
}

@test "a chain is followed to its root: a child, a full pipe, a stopped reader" {
    need_sampling
    mkfifo pipe
    background sh -c 'exec <pipe; kill -STOP $$'
    reader=$job
    background sh -c 'yes >pipe; :'
    eventually sh -c "grep -qs pipe_write /proc/\$(pgrep -P $job)/wchan"
    started+=("$(pgrep -P "$job")")
    finding_holds "$job" ".cause == \"stopped\" and [.waits[].wait] == [\"stopped\", \"pipe_full\", \"child\"]
        and .waits[0].threads[0].pid == $reader"
}

@test "a parent that waits for a child which waits for it is a deadlock" {
    need_sampling
    start antics wait-full
    eventually sh -c "grep -qs pipe_write /proc/\$(pgrep -P $pid)/wchan"
    finding_holds "$pid" '.cause == "deadlock" and ([.waits[].wait] | sort) == ["child", "pipe_full"]'
}

@test "a full pipe is stuck if its reader sleeps, and only a guess if that runs" {
    need_sampling
    for case in 'sleep 600:false' 'hotspots 600:true'; do
        rm -f pipe
        mkfifo pipe
        background sh -c "exec ${case%:*} <pipe" >/dev/null
        background sh -c 'exec yes >pipe'
        eventually sleeps_in "$job" pipe_write
        finding_holds "$job" ".cause == \"pipe_full\" and .guess == ${case#*:}"
        ptop --stuck --json | holds "any(.findings[].waits[].threads[]; .pid == $job) != ${case#*:}"
    done
}

@test "an empty pipe names its writer, and is not called stuck" {
    need_sampling
    mkfifo pipe
    background sleep 600 1<>pipe
    writer=$job
    background cat pipe
    eventually sleeps_in "$job" pipe_read
    finding_holds "$job" ".stuck == false and (.waits[0] | .wait == \"pipe_empty\" and .holders[0].pid == $writer)"
}

@test "vfork names the child, and a tracer is named" {
    need_sampling
    start stuck dstate 60
    finding_holds "$pid" ".cause == \"vfork\" and .waits[0].holders[0].pid == $(pgrep -P "$pid")"

    background strace -o /dev/null -e inject=getpid:delay_enter=600s antics threads 0
    eventually sh -c "pgrep -x -P $job antics >child && grep -q tracing /proc/\$(cat child)/status"
    started+=("$(cat child)")
    eventually finding_holds "$(cat child)" ".cause == \"traced\" and .waits[0].holders[0].pid == $job"
}

@test "a dead mount is the root, with paths, the holder of the mmap lock, and the ps that hangs on it" {
    need_fuse
    start stuck mmap-lock 19
    background cat "/proc/$pid/cmdline"
    eventually state_is "$job" D
    finding_holds "$job" '.cause == "fuse" and (.summary | test("/mnt does not answer"))
        and (.waits[0] | .holds_mmap_lock and .path == "/mnt/direct" and .threads[0].thread_name == "mmap-holder")
        and .waits[1].wait == "mmap_lock"'
    ptop --stuck --json | holds '(.findings | length) == 1 and (.findings[0].waits | length) == 3'
    state_is "$pid" S
}

@test "without privilege it says what the state shows, and what root would add" {
    need_root
    start stuck dstate 60
    "${as_user[@]}" ptop --why "$pid" >out
    grep -q 'state D' out
    grep -q 'Root would add their calls' out
    start stuck deadlock 60
    "${as_user[@]}" ptop --json --why "$pid" | holds '.findings[0] | .stuck == null and (.summary | test("cannot be told"))'
}

# Whether all that the process waits for is of these kinds.
waits_are() {
    finding_holds "$pid" ".stuck == $1 and ([.waits[].wait] | unique) == $2"
}

@test "a wait that is not recognised is never idle: ptop cannot tell, and shows the call and the stack" {
    need_root
    for case in rwlock:futex semaphore:futex forsaken:futex output:write; do
        start waits "${case%:*}"
        eventually waits_are null '["unknown"]'
        finding_holds "$pid" ".cause == null and (.summary | test(\"cannot tell\")) and
            (.waits[0] | .call == \"${case#*:}\" and (.kernel_stack | length) > 0)"
    done
    need_namespace
    ptop --stuck >out
    grep -q '^Nothing is known to be stuck' out
    grep -q "^Note: ptop cannot tell whether these are stuck: .*process $pid (waits)" out
}

@test "doubt passes to those who wait: a parent, and the client of a server that is stuck" {
    need_sampling
    start sh -c 'waits rwlock; :'
    started+=("$pid")
    pid=$job
    eventually waits_are null '["child", "unknown"]'
    start waits chain
    eventually waits_are null '["file_lock", "unknown"]'
}

@test "a work queue, an eventfd, a timerfd, a listener and the client of a healthy peer are idle" {
    need_sampling
    for mode in queue eventfd timerfd listener client timed edge-idle; do
        start waits $mode
        eventually waits_are false '["idle"]'
    done
}

@test "waits for input are not idle if all who could send it are waiting too" {
    need_sampling
    for mode in mutual mutual-poll alone; do
        start waits $mode
        eventually finding_holds "$pid" '.stuck == null and (.summary | test("all who could send it are waiting too"))'
    done
    start waits parent
    eventually waits_are null '["child", "unknown"]'
    start waits crossed
    eventually waits_are null '["pipe_empty"]'
}

@test "output that waits for a reader is not idle, even in an edge-triggered epoll or beside a listener" {
    need_sampling
    for mode in edge edge-tcp busy-listener; do
        start waits $mode
        eventually finding_holds "$pid" '.stuck == null and (.summary | test("it has output that may be waiting"))'
    done
}

@test "where ptop cannot tell, the headline says what is known and points to sample" {
    need_sampling
    start waits helper
    eventually finding_holds "$pid" ".stuck == null and (.summary | endswith(\": 1 thread waits on a semaphore, \" +
        \"which may or may not be posted; 4 are idle. For the stacks, run sample $pid.\"))"
    start waits rwlock
    eventually finding_holds "$pid" '.summary | test("2 threads are in an unknown wait")'
}

@test "a shell that is not stuck says what its children wait for" {
    need_sampling
    background sh -c 'yes | sleep 600 | cat'
    eventually sh -c "grep -qs pipe_write /proc/\$(pgrep -x -P $job yes)/wchan && pgrep -x -P $job cat"
    mapfile -t -O ${#started[@]} started < <(pgrep -P "$job")
    eventually finding_holds "$job" '.stuck == false and ([.waits[].wait] | sort) == ["child", "idle", "pipe_empty", "pipe_full"]
        and (.summary | test("is not stuck, but it waits for process [0-9]+ .yes., which is blocked .full pipe"))'
    ptop --why "$job" | grep -Eq 'to exit: process [0-9]+ \(yes\), process [0-9]+ \(sleep\) and process [0-9]+ \(cat\)'
}

# Starts a command that has a deadlocked child, and sets `child`.
start_parent() {
    start "$@"
    child=$pid
    started+=("$child")
    eventually finding_holds "$child" '.cause == "deadlock"'
}

@test "a shell's wait builtin is followed to the child" {
    need_user_sampling
    for shell in dash bash 'busybox sh' zsh; do
        command -v "${shell% *}" || continue
        # shellcheck disable=SC2086
        start_parent "${as_user[@]}" $shell -c 'antics wait-full & wait'
        chain=".stuck and .cause == \"deadlock\" and (.waits[-1] | .wait == \"child\"
            and .threads[0].pid == $job and .holders[0].pid == $child)"
        eventually finding_holds "$job" "$chain"
        "${as_user[@]}" ptop --json --why "$job" | holds ".findings[0] | $chain"
    done
    # shellcheck disable=SC2016
    start dash -c 'sleep 600 & echo "ready $!"; wait'
    started+=("$pid")
    eventually finding_holds "$job" '.stuck == false and [.waits[].wait] == ["child", "idle"]'
}

@test "a wait for signals depends on a child only if SIGCHLD ends it" {
    need_sampling
    command -v python3 || skip 'it needs python3'
    for case in 'true:sigwait([SIGCHLD])' 'null:sigtimedwait([SIGCHLD], 600)' 'false:sigwait([SIGUSR1])' \
        'true:signal(SIGCHLD, print); pause()' 'false:pause()' \
        'false:signal(SIGCHLD, print); pthread_sigmask(SIG_BLOCK, [SIGCHLD]); pause()'; do
        start_parent sh -c "antics wait-full & exec python3 -c 'from signal import *; ${case#*:}'"
        eventually sleeps_in "$job" 'pause\|sigtimedwait\|poll'
        finding_holds "$job" ".stuck == ${case%%:*}"
    done
}

@test "make -j, which waits for its own pipe or SIGCHLD, is as well as its jobs are" {
    need_sampling
    command -v make || skip 'it needs make'
    for case in 'false:antics threads 0' 'null:antics wait-full'; do
        printf 'all: a b c\na b c:\n\t@%s\n' "${case#*:}" >Makefile
        background env MAKEFLAGS= make -j2 >/dev/null
        eventually sh -c "[ \$(pgrep -c -x -P $job antics) -eq 2 ]"
        mapfile -t -O ${#started[@]} started < <(pgrep -P "$job")
        eventually finding_holds "$job" ".stuck == ${case%%:*} and (.waits[0].holders | length) == 2"
    done
}

# A write to a full terminal sleeps in wait_woken, as Ceph's wait for capabilities does.
@test "without stacks, an unknown sleep in a write to a network mount is that mount's wait" {
    need_namespace
    need_user_sampling
    start "${as_user[@]}" waits terminal
    eventually sleeps_in "$pid" wait_woken
    echo '90 1 0:90 / /dev/pts rw - ceph server:/ rw' >mountinfo
    # shellcheck disable=SC2016
    unshare --mount sh -c 'mount --bind mountinfo "/proc/$0/mountinfo" && exec "$@" --why "$0"' "$pid" \
        "${as_user[@]}" ptop --json | holds '.findings[0] | .cause == "ceph" and .waits[0].mount == "/dev/pts"'
    "${as_user[@]}" ptop --json --why "$pid" | holds '.findings[0].stuck == null'
}

@test "a row's stuck is null where a thread may be waiting for a lock, or its wait is hidden" {
    need_sampling
    for case in rwlock:null semaphore:null output:null queue:false listener:false; do
        start waits "${case%:*}"
        eventually sh -c "ptop --json -n 1 -p $pid | jq -e '.processes[0] | .state == \"S\" and .stuck == ${case#*:}'"
    done
    need_root
    start stuck deadlock 60
    "${as_user[@]}" ptop --json -n 1 -p "$pid" | holds '.processes[0].stuck == null'
}

joins_and_conditions_are_read() {
    start "$1" joins
    eventually waits_are true '["join"]'
    finding_holds "$pid" '.summary | startswith("Deadlock: 3 threads")'
    start "$1" queue
    eventually waits_are false '["idle"]'
    start "$1" rwlock
    eventually waits_are null '["unknown"]'
}

@test "a ring of joins is a deadlock" {
    need_sampling
    joins_and_conditions_are_read waits
}

@test "joins and condition variables are read in the glibc of Debian unstable" {
    need_sampling
    root=$("$TESTS_DIR/glibc" sid) || skip "Debian sid's packages cannot be had"
    lib=$(dirname "$(find "$root/" -name libc.so.6)")
    gcc -O2 -D_GNU_SOURCE --sysroot="$root" -B"$root/usr/lib/$(gcc -dumpmachine)" -L"$lib" -pthread \
        -o waits "$TESTS_DIR/workloads/waits.c" -Wl,-rpath,"$lib",-I,"$(echo "$lib"/ld-linux*)"
    joins_and_conditions_are_read ./waits
}
