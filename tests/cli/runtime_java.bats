#!/usr/bin/env bats
# Stacks, threads and locks of HotSpot.
# shellcheck source=tests/runtimes.bash
source "$BATS_TEST_DIRNAME/../runtimes.bash"

setup_file() {
    [ -x "$runtime_bin/javac" ] || return 0
    classes=$(mktemp -d)
    chmod 755 "$classes"
    "$runtime_bin/javac" -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -d "$classes" "$programs"/java/*.java
    cc -O2 -shared -fPIC -o "$classes/libcallback.so" "$programs/java/callback.c"
    cc -O2 -shared -fPIC -fno-asynchronous-unwind-tables -o "$classes/libbare.so" "$programs/java/callback.c"
    version=$("$runtime_bin/javac" -version 2>&1 | sed -E 's/^javac (1\.)?([0-9]+).*/\2/')
    export classes version
}

teardown_file() {
    rm -rf "${classes-}"
}

# usage: start_java [OPTION]... CLASS [ARGUMENT]...: `prefix` is a command to run it under.
start_java() {
    need_runtime javac
    start "${prefix[@]}" "$runtime_bin/java" -cp "$classes" "$@"
}

start_blocked() {
    start_java -Xbatch "$@" Blocked "$classes/libcallback.so"
}

# Both of these give lines of "THREAD: FUNCTION LINE", for the threads that are blocked for good.
frames_by_jstack() {
    "$runtime_bin/jstack" -J-Dfile.encoding=UTF-8 "$pid" | awk '
        /^Found/ { exit }
        /^"/ { split($0, quoted, "\""); name = quoted[2] }
        /^\tat / && name ~ /^(blocked|holder|Finalizer|Reference)/ {
            line = match($0, /:[0-9]+\)$/) ? substr($0, RSTART + 1, RLENGTH - 2) : 0
            sub(/\(.*/, "", $2)
            print name ": " $2, line
        }' | sort -s -t: -k1,1
}

frames_by_sample() {
    sample --once --json "$@" "$pid" | jq -r '. as $all | .threads[]
        | select(.name | test("^(blocked|holder|Finalizer|Reference)")) as $thread
        | $all.stacks[] | select(.tid == $thread.tid) | .frames | reverse[] | select(.runtime)
        | "\($thread.name): \(.function) \(.line // 0)"' | sort -s -t: -k1,1
}

# jstack garbles a character beyond 16 bits.
equals_jstack() {
    frames_by_jstack | LC_ALL=C sed 's/\(Blocked\.größe\)[^ ]*/\1𝑥/' >expected
    [ "$(cut -d: -f1 expected | uniq | wc -l)" -eq 13 ]
    frames_by_sample "$@" | diff expected -
}

# usage: waits_as THREAD LOCK HOLDER <JSON of ptop --why
waits_as() {
    holds 'any(.findings[].waits[]; any(.threads[]; .thread_name == $thread) and .lock.type == $lock
        and .holders[0].thread_name == $holder)' --arg thread "$1" --arg lock "$2" --arg holder "$3"
}

# usage: ask_why COUNT: into `why`, where so many threads have to wait for a lock.
ask_why() {
    ptop --why "$pid" --json >why
    holds '[.findings[].waits[] | select(.lock) | .threads[].tid] | unique | length == $count' \
        --argjson count "$1" <why
}

knows_the_holders() {
    ask_why 5
    waits_as 'blocked on a monitor' 'java.lang.Object monitor' holder <why
    waits_as 'blocked in compiled code' 'java.lang.Object monitor' holder <why
    waits_as 'blocked after a notify' 'java.lang.Object monitor' holder <why
    waits_as 'blocked on a lock' java.util.concurrent.locks.ReentrantLock holder <why
    waits_as 'blocked on a write lock' java.util.concurrent.locks.ReentrantReadWriteLock holder <why
    holds 'any(.findings[].waits[]; any(.threads[]; .thread_name == "blocked in a join")
        and .holders[0].thread_name == "holder")' <why
}

compilers_wait() {
    sample --once --format folded "$pid" | awk '/;.compiler.;/ && !/;.waiting./ { exit 1 }'
}

# A compiler that is still busy with the VM's start has many long stacks.
settles_to_small_report() {
    eventually compilers_wait
    has_small_report
}

is_stopped() {
    ! grep -L '^State:.T' "/proc/$pid"/task/*/status | grep -q .
}

without_lines() {
    sed -E 's/ \([A-Za-z]+\.java[:0-9]*\)//g'
}

has_possible_stacks() {
    awk -v needed=1000 -f "$programs/calls.awk" out
}

@test "blocked threads equal jstack's, and their locks have holders" {
    start_blocked
    equals_jstack
    equals_jstack --source ptrace
    knows_the_holders
    settles_to_small_report
    grep -q '^ *[0-9]* Thread_[0-9]*: blocked on a write lock$' report
    grep -q ' Blocked.lockIt  (in .java.)  Blocked.java:' report
}

@test "the same for an ordinary user, with wide pointers and without counters" {
    need_user_sampling
    prefix=("${as_user[@]}")
    start_blocked -XX:-UseCompressedOops -XX:-UsePerfData -XX:+UseParallelGC
    "${as_user[@]}" sample --once --format folded "$pid" | without_lines >out
    grep -q '^blocked on a lock.*;java.util.concurrent.locks.ReentrantLock.lock;' out
    grep -q '^blocked in compiled code.*;Blocked.viaInlined;Blocked.lockIt' out
    grep -Eq '^(GC task thread#0 \(ParallelGC\)|(Par)?GC Thread#0)-[0-9]+;\[GC\];' out
    knows_the_holders
}

@test "the same with ZGC, and with compact object headers" {
    [ "${version:-0}" -ge 17 ] || skip 'it needs Java 17'
    options=(-XX:+UseZGC -Xmx64m)
    [ "$version" -ne 21 ] || options+=(-XX:+ZGenerational)
    [ "$version" -lt 25 ] || options+=(-XX:+UseCompactObjectHeaders)
    start_blocked "${options[@]}"
    equals_jstack
    knows_the_holders
}

@test "a JNI library's frames are in their place, and --native adds the VM's" {
    start_blocked
    sample --once --format folded "$pid" | without_lines >out
    grep -q ';Blocked.enterLibrary;Java_Blocked_enterLibrary;Blocked.calledBack;Blocked.waitInLibrary;Java_Blocked_waitInLibrary;[_a-z]*pause' out
    grep -q '^C2 CompilerThread0-[0-9]*;\[compiler\];' out
    grep -q '^VM Thread-[0-9]*;\[VM\];' out
    grep -q '^blocked in Object.wait, 名前 and all-' out
    sample --once --json "$pid" | jq -r '.stacks[].frames[].module' >hidden
    sample --once --json --native "$pid" | jq -r '.stacks[].frames[].module' >shown
    [ "$(grep -c libjvm shown)" -gt $((5 * $(grep -c libjvm hidden))) ]
}

@test "the Java frames outside a library without unwind tables are found" {
    start_java -Xbatch Blocked "$classes/libbare.so"
    equals_jstack
}

@test "checkout spends 70 and 30 percent in its inlined methods, and a recording keeps them" {
    # Only with G1 from Java 10 on does the compiler keep a record in such a loop by itself.
    options=(-XX:+UseG1GC)
    [ "${version:-0}" -ne 8 ] || options=(-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints)
    start_java "${options[@]}" Shop busy
    sample_shop env
    has_shop_shares 'Shop.checkout[^;]*;Shop.priceItems' 'Shop.checkout[^;]*;Shop.addTax' <out
    [ "$(grep -c approximate err)" -eq $((version != 8)) ]
    settles_to_small_report
    [ "$version" -eq 8 ] || grep -q 'G1 Main Marker' report
    prof record -o recording -t 0.5 "$pid"
    kill -KILL "$pid"
    prof report recording --format folded >out
    grep -q 'Shop.checkout[^;]*;Shop.priceItems[^;]*;Shop.burn' out
}

@test "stacks are possible ones while code is compiled, freed and replaced" {
    start_java -XX:ReservedCodeCacheSize=4m Calls
    sample_cpu_time 300 sample "$pid" 100 0.5
    has_possible_stacks
}

@test "a method that is inlined on a branch which is never taken gets no samples" {
    start_java -Xbatch -XX:CompileCommand=dontinline,Branches::far Branches
    sample_cpu_time 100 sample --on-cpu "$pid" 100 0.25
    awk '/Branches.via/ { all += $NF } /viaEven.*Odd.run|viaOdd.*Even.run/ { wrong += $NF; print }
        END { print wrong + 0, "of", all; exit all < 1000 || wrong * 1000 >= all }' out
    has_guess() {
        sample "$pid" 0.1 --json | holds 'any(.stacks[].frames[]; .function == "Branches.shared" and .guessed)'
    }
    eventually has_guess
    settles_to_small_report
}

@test "the same for the interpreter, by ptrace" {
    start_java -Xint Calls
    sample_cpu_time 200 sample "$pid" 100 0.5 --source ptrace
    has_possible_stacks
}

@test "a deadlock of a monitor and a ReentrantLock is found" {
    start_java Shop deadlock
    ask_why 2
    holds 'any(.findings[]; .stuck)' <why
    waits_as refund java.util.concurrent.locks.ReentrantLock restock <why
    waits_as restock 'java.lang.Object monitor' refund <why
    settles_to_small_report
}

@test "threads that want a monitor are seen to wait also while they are awake" {
    start_java Waiters woken
    ask_why 8
    waits_as woken 'java.lang.Object monitor' main <why
    ptop --why "$pid" >text || true
    grep -q 'java.lang.Object monitor' text
    run -1 grep 'changed hands' <(tr -s '\n ' ' ' <text)
}

@test "a thread that has to take its lock again after a wait is not idle" {
    start_java Waiters signalled
    eventually ask_why 4
    waits_as signalled java.util.concurrent.locks.ReentrantLock signaller <why
    waits_as signaller 'java.lang.Object monitor' signalled <why
    waits_as writer java.util.concurrent.locks.ReentrantReadWriteLock signaller <why
    waits_as 'timed out' 'java.lang.Object monitor' signaller <why
    holds 'any(.findings[]; .stuck and any(.waits[].threads[]; .thread_name == "signalled"))' <why
    run -1 grep -q unsignalled why
    settles_to_small_report
}

@test "a wait for room in a queue is not idle" {
    start_java Waiters queues
    ptop --why "$pid" --json >why
    kinds_of() {
        jq -r --arg name "$1" '[.findings[].waits[] | select(any(.threads[]; .thread_name == $name))
            | .wait] | unique | join(" ")' why
    }
    [ "$(kinds_of consumer)" = idle ]
    [ "$(kinds_of producer)" = unknown ]
    settles_to_small_report
}

@test "an idle VM is known to be idle" {
    start_java Shop idle
    ptop --why "$pid" --json | holds '(.findings | length > 0) and all(.findings[]; .stuck == false)'
    settles_to_small_report
}

@test "a VM in a PID and mount namespace of its own is read" {
    need_namespace
    prefix=(unshare --pid --fork --mount-proc --kill-child)
    start_java Shop deadlock
    pid=$(pgrep -P "$job")
    sample --once --json "$pid" | frames_of restock | grep -q '^Shop.restock Shop.java:'
    ask_why 2
    waits_as refund java.util.concurrent.locks.ReentrantLock restock <why
}

@test "a VM that waits for a safepoint is read, also when it is stopped" {
    start_java -XX:+UseSerialGC -Xbatch Unsafepoint
    is_stuck() {
        sample --once --format folded "$pid" | without_lines >out
        grep -Eq '^VM Thread-.*(SafepointSynchronize::begin|nanosleep|sched_yield)' out &&
            grep -q '^main-[0-9]*;Unsafepoint.main;java.lang' out &&
            grep -q '^spinner-.*;Unsafepoint.warmUpAndSpin;Unsafepoint.spin' out
    }
    eventually is_stuck
    kill -STOP "$pid"
    eventually is_stopped
    sample --once --format folded "$pid" | without_lines >out
    grep -q '^main-[0-9]*;Unsafepoint.main' out
    grep -q '^spinner-.*;Unsafepoint.warmUpAndSpin;Unsafepoint.spin' out
    has_small_report
}

@test "a thread that is stopped in the interpreter has its frames" {
    start_java -Xint Shop busy
    works_for "$pid" 20
    kill -STOP "$pid"
    eventually is_stopped
    sample --once --format folded "$pid" | without_lines >out
    grep -Eq '^checkout-[0-9]+;java.lang.Thread.run;.*;Shop.checkout' out
}

@test "fsusage shows the Java frames of a call that is long past" {
    need_bpf
    start_java Shop files
    attach fsusage --stacks "$pid"
    has_writes() {
        grep 'write.*/receipt' out >writes
        [ "$(wc -l <writes)" -ge 20 ]
    }
    eventually has_writes
    head -20 writes >first
    [ "$(grep -c 'FileOutputStream.write .*<- Shop.printReceipt .* <- java.lang.Thread.run ' first)" -eq 20 ]
}

@test "a mounted virtual thread has all its frames, on its carrier's" {
    [ "${version:-0}" -ge 21 ] || skip 'it needs Java 21'
    mkfifo input
    prefix=(sh -c 'exec "$@" <>input' sh)
    start_java -Djdk.virtualThreadScheduler.parallelism=2 Virtual
    has_both() {
        sample "$pid" 0.1 --format folded | without_lines >out
        grep -Eq 'Continuation.run;\[virtual thread #[0-9]+ pinned\];[^[]*Continuation.enter;[^[]*;Virtual.pinned(;Virtual.descend){6};java.io.FileInputStream.read' out &&
            grep -q 'Continuation.run;\[virtual thread\];[^[]*;Virtual.spin' out
    }
    eventually has_both
    settles_to_small_report
    survives_mangled_memory "${MANGLE_ROUNDS:-100}"
}

@test "an unknown version gets native frames and a note" {
    start_java Unknown "$classes/libcallback.so"
    sample --once --format folded "$pid" >out 2>err
    [ "$(grep -c 'is not a known version' err)" -eq 1 ]
    grep -q 'JavaMain\|libjli' out
    run ! grep -q 'Unknown.main' out
}

@test "damaged memory does no harm" {
    start_blocked
    survives_mangled_memory "${MANGLE_ROUNDS:-100}"
}
