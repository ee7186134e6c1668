#!/usr/bin/env bats
# What ptop and sample say of the locks and the idle waits of language runtimes.
# shellcheck source=tests/runtimes.bash
source "$BATS_TEST_DIRNAME/../runtimes.bash"

python=$runtime_bin/python3

# Builds a Go workload once, and starts it.
start_go() {
    local program
    need_runtime go
    program=$BATS_FILE_TMPDIR/$(basename "$1" .go)
    [ -x "$program" ] || GOCACHE=$BATS_FILE_TMPDIR/cache "$runtime_bin/go" build -ldflags='-s -w' -o "$program" "$1"
    start "$program" "${@:2}"
}

# usage: finding_holds TEST [PREFIX...]: it is true of what --why finds for `pid`.
finding_holds() {
    "${@:2}" ptop --json --why "$pid" | jq -c '.findings[0]' | holds "$1"
}

row_holds() {
    ptop --json -n 1 -p "$pid" | jq -c '.processes[0]' | holds "$1"
}

# usage: waits_for WAITER FUNCTION TYPE OWNER: prints a test of a finding.
waits_for() {
    echo "any(.waits[]; .wait == \"runtime_lock\" and .threads[0].thread_name == \"$1\"
        and any(.frames[]; (.function | endswith(\"$2\")) and .line > 0) and (.lock.type | test(\"$3\"))
        and .holders[0].thread_name == \"$4\")"
}

# What --why has found, --stuck, the row and sample find too. The pattern is for one of its lines.
is_found_everywhere() {
    row_holds '.stuck and .stuck_on == "runtime_lock"'
    sample --once "$pid" | sed -n '/^Findings:/,/^Call graph:/p' | tee out
    grep -Eq "$1" out
    need_namespace
    ptop --stuck | tee out
    grep -Eq "$1" out
}

# `pid` is idle, and is still not stuck once its locks are contended.
stays_healthy() {
    eventually finding_holds '.stuck == false and any(.waits[]; .wait == "idle")'
    row_holds '.stuck != true'
    touch contend
    eventually grep -q contending "$log"
    finding_holds '.stuck != true and any(.waits[]; .wait == "runtime_lock")'
    row_holds '.stuck != true'
}

@test "Python's plain Locks: a deadlock whose owners are probable" {
    need_runtime python3
    start "$python" "$programs/shop.py" deadlock
    eventually finding_holds ".cause == \"deadlock\" and .guess and all(.waits[]; .holders[0].guess)
        and $(waits_for refund refund Lock restock) and $(waits_for restock restock Lock refund)"
    sample "$pid" 0.05 >out
    grep -Eq '^      at refund  shop.py:[0-9]+$' out
    grep -Eq '^    0x[0-9a-f]+, probably held by Thread_[0-9]+ \(refund\): Thread_[0-9]+ \(restock\)' out
    sample --once --json "$pid" | holds '.findings[0].cause == "deadlock"'
    is_found_everywhere '\(refund\) .* probably held by thread [0-9]+ \(restock\)'
}

@test "Python's RLocks name their owners by whole names, to an ordinary user and across a namespace" {
    local found
    need_runtime python3
    need_user_sampling
    found=".cause == \"deadlock\" and .guess == false
        and $(waits_for refund-of-order-123456 take_both RLock restock-of-shelf-654321)
        and any(.waits[]; .wait == \"join\" and .threads[0].thread_name == \"auditor\")"
    cp "$programs/locks/locks.py" .
    start "${as_user[@]}" "$python" locks.py rlock
    eventually finding_holds "$found" "${as_user[@]}"
    need_root
    start unshare --pid --fork --mount-proc --kill-child "$python" locks.py rlock
    pid=$(pgrep -P "$job")
    eventually finding_holds "$found"
    sample --once "$pid" | grep -Eq ', held by Thread_[0-9]+ \(restock-of-shelf-654321\)'
}

@test "the owners of many locks in a namespace are found with a few reads for each thread" {
    need_runtime python3
    need_root
    start unshare --pid --fork --mount-proc --kill-child "$python" "$programs/locks/locks.py" ring
    pid=$(pgrep -P "$job")
    eventually finding_holds '.cause == "deadlock"'
    ASAN_OPTIONS=detect_leaks=0 strace -f -e trace=openat -o opened ptop --why "$pid" >out
    grep -q 'held by thread' out
    [ "$(grep -c '/status"' opened)" -lt $((200 * 20)) ]
}

@test "a lock whose owner has ended is stuck, and one whose owner is unknown is left in doubt" {
    need_runtime python3
    start "$python" "$programs/locks/locks.py" abandoned
    eventually finding_holds '.stuck and .cause == "runtime_lock" and (.summary | test("owner has ended"))'
    start "$python" "$programs/locks/locks.py" unowned
    eventually finding_holds '.stuck == null and any(.waits[]; .wait == "runtime_lock" and .holders == [])'
    row_holds '.stuck == null'
}

@test "an RLock's owner that is a thread of C has not ended when it leaves Python" {
    need_runtime python3
    cc -shared -fPIC -pthread -o foreign.so -x c - <<<'#include <pthread.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        static void *run(void *call) { ((void (*)(void))call)(); prctl(PR_SET_NAME, "foreign"); sleep(60); return 0; }
        void call_in_thread(void *call) { pthread_t thread; pthread_create(&thread, 0, run, call); }'
    start "$python" "$programs/locks/locks.py" foreign ./foreign.so
    eventually grep -qx foreign "/proc/$pid"/task/*/comm
    eventually finding_holds ".stuck != true and $(waits_for waiter take RLock foreign)"
}

# Leaves the report of sample --once in `out`, and says how often it has paused between two looks.
count_pauses() {
    ASAN_OPTIONS=detect_leaks=0 strace -f -e trace=/nanosleep -o pauses sample --once "$pid" >out
    grep -c 'tv_nsec=300000000' pauses
}

@test "sample --once proves a cycle at once, looks again if an owner has ended, and calls no other wait stuck" {
    need_runtime python3
    start "$python" "$programs/locks/locks.py" rlock
    eventually finding_holds '.cause == "deadlock" and .waits[-1].wait == "join"'
    [ "$(count_pauses)" -eq 0 ]
    grep -F 'Deadlock: 2 threads wait for each other' out
    grep -E '\(auditor\) .* thread [0-9]+' out
    start "$python" "$programs/locks/locks.py" abandoned
    eventually finding_holds '.stuck'
    [ "$(count_pauses)" -eq 1 ]
    grep -F 'owner has ended' out
    start "$python" "$programs/locks/locks.py" timed
    eventually finding_holds '[.waits[] | select(.lock.type == "threading.RLock") | .threads[]] | length == 2'
    [ "$(count_pauses)" -eq 0 ]
    grep -F 'one sample cannot tell whether a wait for a lock is stuck' out
    [ "$(grep -c Deadlock out)" -eq 0 ]
}

@test "a shell that waits for a deadlocked program is stuck with it, and the why view shows the frames" {
    need_runtime python3
    start sh -c "$python $programs/locks/locks.py rlock; exit"
    started+=("$pid")
    pid=$job
    eventually finding_holds '.cause == "deadlock" and .waits[-1].wait == "child"'
    open 80 24 "ptop --why $pid --live"
    shows '^ +at take_both  locks.py:[0-9]+$'
}

@test "a file on a dead mount does not hide a deadlock, or hold ptop up" {
    need_runtime python3
    need_fuse
    mkdir mount
    start failing_fuse mount read 5
    local server=$pid
    start "$python" "$programs/locks/locks.py" rlock mount/plugin.so
    kill -STOP "$server"
    eventually finding_holds '.cause == "deadlock"' timeout 15
    timeout 15 ptop --json -n 1 -p "$pid" | holds '.processes[0].stuck'
    umount -l -c "$work/mount"
}

@test "Python's idle pool, queue and event loop, and its contended locks, are not stuck" {
    need_runtime python3
    start "$python" "$programs/locks/locks.py" healthy
    eventually finding_holds 'all(.waits[]; .wait != "unknown")
        and any(.waits[]; .wait == "runtime_lock" and (.threads | length) == 2)'
    eventually row_holds '.stuck == false'
    stays_healthy
}

@test "Java's monitors and ReentrantLocks name their owners" {
    need_runtime javac
    "$runtime_bin/javac" -J-XX:TieredStopAtLevel=1 -d . "$programs"/java/{Shop,Workload}.java
    start "$runtime_bin/java" Shop deadlock
    finding_holds ".cause == \"deadlock\" and .guess == false
        and $(waits_for refund Shop.refund ReentrantLock restock) and $(waits_for restock Shop.restock monitor refund)"
    is_found_everywhere '\(restock\) .* monitor at 0x[0-9a-f]+, held by thread [0-9]+ \(refund\)'
}

@test "Java's idle pools and contended locks are not stuck" {
    need_runtime javac
    start "$runtime_bin/java" -XX:TieredStopAtLevel=1 "$programs/locks/Locks.java"
    eventually finding_holds 'all(.waits[]; .wait != "unknown")
        and any(.waits[].holders[]; .thread_name == "acceptor-with-a-long-name")'
    stays_healthy
}

@test "Ruby's Mutexes name their owners" {
    need_runtime ruby
    start "$runtime_bin/ruby" "$programs/shop.rb" deadlock
    eventually finding_holds ".cause == \"deadlock\" and .guess == false
        and $(waits_for refund refund Mutex restock) and $(waits_for restock restock Mutex refund)"
    is_found_everywhere '\(refund\) .* Mutex at 0x[0-9a-f]+, held by thread [0-9]+ \(restock\)'
}

@test "Ruby's idle queue and contended Mutexes are not stuck" {
    need_runtime ruby
    start "$runtime_bin/ruby" "$programs/locks/locks.rb"
    stays_healthy
}

@test "goroutines that have not moved are named with their mutexes, and no owner" {
    start_go "$programs/shop.go" deadlock
    eventually finding_holds '.stuck and .guess and (.summary | test("none has moved between two looks"))
        and all(.waits[]; .holders == [] and .tasks.count == 1 and .lock.type == "sync.Mutex")
        and ([.waits[].lock.address] | unique | length) == 2
        and ([.waits[].frames[].function | select(startswith("main.re"))] | sort) == ["main.refund", "main.restock"]'
    is_found_everywhere '^ +at main.refund  shop.go:[0-9]+$'
}

@test "equal goroutines are one line with their count" {
    start_go "$programs/locks/locks.go" leaked 2000
    eventually finding_holds '.stuck and (.waits | map(.tasks.count)) == [2000]'
    ptop --why "$pid" >out
    grep -Eq '^  2000 goroutines .* wait for the sync.Mutex at 0x' out
    [ "$(wc -l <out)" -lt 15 ]
}

@test "Go's idle workers, a long queue for a mutex, and a pool that waits under one are not stuck" {
    start_go "$programs/locks/locks.go" pool
    eventually finding_holds '.stuck == null and any(.waits[]; .tasks.count == 3)'
    start_go "$programs/locks/locks.go" healthy
    stays_healthy
}

@test "senders on a channel and tasks that await a lock are neither idle nor stuck" {
    start_go "$programs/locks/locks.go" senders
    eventually finding_holds '.stuck == null and any(.waits[]; .tasks.count == 5 and (.lock.type | test("channel")))'
    start_go "$programs/locks/locks.go" producers
    eventually finding_holds '.stuck == null and any(.waits[]; .tasks.count == 3)'
    need_runtime python3
    start "$python" -c 'import asyncio, os
async def pay():
    lock = asyncio.Lock()
    async with lock:
        print("ready", os.getpid(), flush=True)
        await lock.acquire()
asyncio.run(pay())'
    eventually finding_holds '.stuck == null and any(.waits[]; .tasks.count == 1 and any(.frames[]; .function == "pay"))'
}

@test "Node's event loop and its pools are idle" {
    need_runtime node
    start "$runtime_bin/node" -e 'require("fs").stat(".", () => console.log("ready " + process.pid)); setTimeout(() => {}, 6e4)'
    eventually finding_holds '.stuck == false and all(.waits[]; .wait == "idle")'
    row_holds '.stuck == false'
}
