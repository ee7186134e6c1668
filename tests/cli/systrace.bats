#!/usr/bin/env bats
# systrace on workloads whose waits are known.
# shellcheck disable=SC2016
# shellcheck source=tests/sched.bash
source "$BATS_TEST_DIRNAME/../sched.bash"

@test "three spinners on one CPU each wait for the other two" {
    # At this priority, other work on the machine has too little of that CPU to cause the worst waits.
    trace -- nice -n -20 turns spinners 600
    adds_up
    adds_up --from 0.1 --to 0.2
    # Other work on that CPU adds to the waiting, but to no spinner's running.
    reports '(.to_ns - .from_ns) as $all | [.threads[] | select(.name == "spinner")] | length == 3 and
        (map(.running_ns) | add) as $ran | all(.lifetime_ns == $all and .blocked_ns == 0 and
            (.running_ns / $ran | . > 0.25 and . < 0.42) and (.runnable_ns + .unknown_ns) / $all > 0.6)' --longest 1
    reports '.latency | .count == ([.histogram[] | .woken + .preempted] | add) and .p50_ns <= .max_ns and
        any(.worst[]; .name == "spinner" and .preempted and .instead_name == "spinner" and .instead_tid != .tid)'
}

@test "a lock that is held for 50 ms names its holder and its waiter's stack" {
    trace --stacks -- turns lock
    reports 'thread("holder").tid as $holder | first(.locks[] | select(.address == "'"$(said mutex)"'")) |
        .kind == "mutex" and .count == 1 and (.total_ns | ms) >= 50 and (.waiters[0] | .name == "waiter" and
            .releaser_tid == $holder and any(.stack[]; .function == "want_the_lock"))'
    reports '.critical_path | .name == "waiter" and any(.steps[]; .name == "holder" and .state == "blocked" and
        .call == "clock_nanosleep" and (.total_ns | ms) >= 49)' --longest 1 --critical-path
    lists 'all(.event != "fault" or .kind != "unknown")'
    systrace --replay recording | grep -Eq 'waiter \([0-9]+\), released by holder'
    systrace --replay recording --events | grep -Eq ' blocked .* woken by holder \([0-9]+\); the waiter was in .*want_the_lock'
}

@test "a pipeline's critical path is its slow stage" {
    # A last stage that other work keeps from a CPU would be the slow one itself.
    chrt -r 1 true || skip 'it needs real-time priority'
    trace -- chrt -r 1 turns pipeline 100
    reports '.critical_path | (.steps | map(.total_ns) | add) == .to_ns - .from_ns and .steps[0].name == "slow" and
        any(.steps[]; .name == "slow" and .state == "running" and (.total_ns | ms) > 150)' --longest 1 --critical-path
    reports '.critical_path.chain | .[0].name == "sink" and (.[1] | .name == "slow" and .depth == 1)' --thread sink --critical-path
    reports '[.threads[] | select(.exited and .pid == .tid).name] | sort == ["sink", "slow", "source", "turns"]'
}

@test "faults are told apart, by kind and region, and have their stacks" {
    trace -- turns faults 0 pages
    reports 'def count($kind; $region): [.faults[] | select(.kind == $kind and .region == $region).count] | add // 0;
        "'"$PWD"'/pages" as $file | count("zero-fill"; "[anon]") == 300 and count("copy-on-write"; $file) == 100 and
        count("page-in"; $file) == '"$(said major)"' and count("page-cache"; $file) + count("page-in"; $file) == 250' --longest 1
    trace --omit calls -- python3 -c 'import mmap; m = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE); m.resize(1 << 20); m.write(b"x" * (1 << 20))'
    reports 'all(.faults[]; .kind != "unknown")'
    trace --stacks=faults,calls -- turns lock
    lists 'any(.event == "fault" and .region == "[stack]" and .stack[0].function) and
        any(.call == "futex" and .event == "call" and any(.stack[]?; .function == "want_the_lock"))'
}

@test "switches are counted as getrusage counts them" {
    trace -- turns switches 100
    range=$(systrace --replay recording --json --events | jq -rs '[map(select(.code == (2, 3))) | group_by(.code)[] | last.start_ns] |
        "--from \(.[0])ns --to \(.[1])ns"')
    # shellcheck disable=SC2086
    reports 'thread("turns") | .voluntary_switches >= 90 and if .unknown_ns > 0 then .voluntary_switches <= '"$(said voluntary)"'
        else [.voluntary_switches, .involuntary_switches] == ['"$(said voluntary), $(said involuntary)"'] end' $range
}

@test "calls have their arguments and results, and wake-ups their wakers" {
    run -1 trace -- cat /no/such/file
    trace -- turns pingpong 500
    reports '[.calls[] | select(.call == ("read", "write")) | .count >= 1000 and .count < 1010] == [true, true]'
    lists 'map(select(.name == "pong" and .event == "call" and .call == "read")) | length == 500 and
        all(.arguments[2] == "0x1" and .result == 1 and .errno == null)'
    lists '(map(.start_ns) | . == sort) and any(.event == "runnable" and .name == "pong" and .waker_name == "turns") and
        .[0].event == "running" and any(.call == "execve" and .result == 0)'
    run -3 systrace --omit disk --events -o out -- sh -c 'cat /no/such/file; exit 3'
    grep -Eq ' cat +call +[0-9.]+[num]?s openat\(dfd=-100, filename=0x[0-9a-f]+, flags=0, mode=0\) = ENOENT$' out
}

@test "a 32-bit program's calls have their own names" {
    narrow </dev/null || skip 'the kernel runs no 32-bit programs'
    trace -- narrow </dev/null
    reports '[.calls[].call] | sort == ["close", "execve", "exit", "pread64"]'
    trace --omit faults -- narrow </dev/null
    reports '[.calls[].call] | sort == ["close", "execve", "exit", "pread64"]'
}

@test "signposts pair up, nested and across threads, and get their names" {
    printf '\xef\xbb\xbf# codes\r\n 2  inner work \r\n\r\n0x3\trequest # one for each\r\n' >names
    trace --names names -- env turns signposts
    reports 'all(.notes[]; contains("signpost") | not) and (.signposts | map([.code, .name, .kind, .count, .cut]) | sort) == [[1, null, "interval", 1, 0],
        [2, "inner work", "interval", 3, 0], [3, "request", "interval", 1, 0], [4, null, "interval", 1, 1],
        [4294967295, null, "point", 1, 0]]'
    lists 'map(select(.code == 2)) | map(.values[1]) == ["0x1", "0x2", "0x3"] and (map(.elapsed_ns) | . == (sort | reverse))'
    lists 'any(.signpost == "request" and .end_name == "helper" and .end_values[1] == "0xc8" and (.elapsed_ns | ms) >= 5) and
        any(.values == ["0x1", "0x2", "0x3", "0xffffffffffffffff"])'
    reports '.critical_path.name == "helper"' --longest 0x3 --critical-path
    refuses 1 'no such thread lives in that range' systrace --replay recording --thread helper --to 0.001 --critical-path
    echo '3 other' >names
    reports '.critical_path.name == "helper"' --names names --longest other --critical-path
    printf '1 one\nnonsense\n' >names
    refuses 1 'names: line 2 does not begin with a code' systrace --replay recording --names names
}

@test "signposts that are loaded later are armed late, unless their file is named" {
    trace -- sh -c 'exec turns spinners 300'
    grep -q 'the first signposts in .*/turns may be missing; name it with --signposts-in' err
    trace --signposts-in "$(command -v turns)" -- sh -c 'exec turns signposts'
    reports 'all(.notes[]; contains("signpost") | not) and (.signposts | length) == 5'
    refuses 1 '/bin/sh has no signposts' systrace --omit disk --signposts-in /bin/sh -- true
}

@test "the installed header works alone, in C and C++, and with no privilege" {
    include=$(dirname "$(command -v systrace)")/../include
    printf '#include <auscult/signpost.h>\nvoid %s(void) { auscult_signpost(%d, 0, 0, 0, 0); }\n' second 2 >second.c
    printf '#include <auscult/signpost.h>\nvoid second(void);\nint main(void) { auscult_signpost(1, 0, 0, 0, 0); second(); return 0; }\n' >first.c
    for compiler in 'gcc -std=c99 -pedantic -O2 -flto -Wl,--gc-sections -s' 'g++ -xc++ -O0 -static'; do
        $compiler -Wall -Wextra -Werror -I"$include" first.c second.c -o marked
        "${as_user[@]}" ./marked
        trace -- ./marked
        reports '[.signposts[].code] | sort == [1, 2]'
    done
    gcc -I"$include" -shared -fPIC second.c -o second.so
    gcc -I"$include" first.c ./second.so -o marked
    trace --signposts-in second.so -- ./marked
    reports '[.signposts[].code] | sort == [1, 2]'
    gcc -DAUSCULT_NO_SIGNPOSTS -Wall -Wextra -Werror -I"$include" first.c second.c -o marked
    run ! grep -q stapsdt marked
}

@test "a running process is traced after a delay and for a time, with the threads that only sleep" {
    start antics threads 2
    sleeper=$pid
    start turns stall 20
    trace --delay 0.1 -t 0.4 "$pid" "$sleeper"
    reports '.elapsed_ns == 4e8 and all(.threads[]; .lifetime_ns == 4e8) and (.threads | length) == 4 and
        ([.threads[] | select(.name != "turns") | .blocked_ns == 4e8 and .calls == 1] == [true, true, true])'
    lists 'any(.event == "call" and .cut and .start_ns == 0 and .result == null and .name != "turns")'
    state_is "$pid" '[RS]'
}

@test "a slow call or a long wait for a CPU triggers the end" {
    start turns stall 20
    trace --trigger-call clock_nanosleep:140ms "$pid"
    reports '.trigger | .event == "call" and .name == "turns" and (.to_ns - .from_ns | ms) >= 140'
    reports '(.elapsed_ns - .trigger.to_ns | ms) == 20'
    trace --trigger-call 140ms -t 0.4 "$pid"
    reports '.trigger == null'
    trace --trigger-latency 1ms -- turns spinners 200
    reports '.trigger.event == "runnable" and (.latency.max_ns | ms) >= 1'
}

@test "a window keeps the latest, and is saved on request" {
    need_source tracefs
    start turns stall 20
    attach systrace --omit disk --window 0.25 --json --record recording "$pid"
    for save in 1 2 3 4; do
        kill -USR2 "$job"
        eventually grep -q "saved [0-9]* events in recording.$save" err
    done
    kill "$job"
    wait "$job"
    systrace --replay recording --json | cmp - out
    mv recording.4 recording
    reports '(.elapsed_ns | ms | . >= 250 and . <= 500) and (thread("turns") | .lifetime_ns > 0) and
        any(.calls[]; .call == "clock_nanosleep") and .time > '"$(systrace --replay recording.1 --json | jq .time)"
    adds_up
}

@test "lost events are a gap, and no long run or call" {
    need_source tracefs
    head -c 4096 /dev/zero >data
    start filestorm data 1000000000
    attach systrace --omit disk --quiet --record recording "$pid"
    kill -STOP "$job"
    calls=$(awk '/^syscr/ { print $2 }' "/proc/$pid/io")
    eventually awk "/^syscr/ { exit \$2 < $calls + 200000 }" "/proc/$pid/io"
    kill -STOP "$pid"
    kill -CONT "$job"
    eventually grep -q 'events lost so far' err
    kill "$job"
    wait "$job"
    reports '.lost > 0 and .gaps > 0 and (thread("filestorm") | .unknown_ns) >= .gap_ns and .gap_ns > 0'
    systrace --replay recording | grep -q '^Doubts: .* where events were lost'
}

@test "a thread that execs takes over its process" {
    trace -- python3 -c 'import os, threading, time
threading.Thread(target=os.execvp, args=("sleep", ["sleep", "0.05"])).start()
time.sleep(10)'
    reports 'all(.threads[]; .exited) and (thread("sleep") | .tid == .pid and (.blocked_ns | ms) >= 50)'
    adds_up
}

@test "a thread that the kernel starts for io_uring is followed if it was there, and else is said not to be" {
    ringops || skip 'there is no io_uring'
    trace -- ringops
    reports '(.threads | length) == 1 and any(.notes[]; contains("as for io_uring, is not followed"))'
    background ringops .
    eventually sh -c "grep -q iou-wrk /proc/$job/task/*/comm"
    trace -t 0.5 "$job"
    reports '[.threads[] | select(.name | startswith("iou-wrk"))] | length > 0 and all(.calls == 0)'
}

@test "a reply over loopback has its sender as the waker, also without calls" {
    for omitted in faults calls; do
        trace --omit $omitted -- python3 -c 'import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
if not os.fork():
    peer = server.accept()[0]
    while peer.recv(1):
        sum(range(500000))
        peer.send(b"x")
    os._exit(0)
for _ in range(20):
    client.send(b"x")
    client.recv(1)
client.shutdown(socket.SHUT_RDWR)'
        lists 'map(select(.event == "blocked" and .waker_interrupt == "NET_RX")) | length < 5'
    done
}

@test "an exec that changes privileges is said, and perf follows it again" {
    need_source tracefs
    setuid_copy sleep
    trace --stacks -- ./other 1
    grep -q '(other) gained privileges in an exec' err
    reports 'any(.faults[]; .kind != "unknown" and (.region | endswith("libc.so.6")))'
}

@test "any number of such execs is followed" {
    need_source tracefs
    setuid_copy habits
    trace --stacks -- sh -c 'for _ in $(seq 40); do ./other adding 20; done; ./other napping 2000'
    lists 'any(.event == "blocked" and any(.stack[]?; .function == "nap"))'
}

@test "what the kernel's events cannot show is said, where it applies" {
    trace -- true
    reports 'all(.notes[]; test("futex_waitv|musl") | not)'
    trace -- python3 -c 'import ctypes; ctypes.CDLL(None).syscall(449, 0, 0, 0, 0, 0)'
    reports 'any(.notes[]; contains("waits in futex_waitv"))'
    systrace --replay recording --critical-path 2>&1 >/dev/null | grep -q 'follows wake-ups only'
    cc -shared -xc /dev/null -o ld-musl-any.so.1
    trace -- env LD_PRELOAD="$PWD/ld-musl-any.so.1" sleep 0.1
    reports 'any(.notes[]; contains("in a musl program"))'
}

@test "faults that swap or NUMA balancing may have caused are noted" {
    need_namespace
    start antics threads 0
    echo 'numa_hint_faults 1' >vmstat
    echo 'SwapCached: 8 kB' >meminfo
    sed 's/^VmSwap:.*/VmSwap: 8 kB/' "/proc/$pid/status" >status
    mount --bind vmstat /proc/vmstat
    trace -- true
    reports 'all(.notes[]; contains("NUMA") | not)'
    trace -- sh -c 'echo "numa_hint_faults 2" >vmstat'
    umount /proc/vmstat
    reports 'any(.notes[]; contains("NUMA balancing"))'
    mount --bind meminfo /proc/meminfo
    mount --bind status "/proc/$pid/status"
    trace -t 0.05 "$pid"
    umount /proc/meminfo "/proc/$pid/status"
    reports 'any(.notes[]; contains("swap cache"))'
}

@test "names stay text" {
    trace -- sh -c 'printf "a\033[1m\"\n" >/proc/self/comm; sleep 0.01'
    reports 'any(.threads[]; .name == "a\u001b[1m\"\n")'
    for how in '' --events --critical-path '--format chrome'; do
        # shellcheck disable=SC2086
        systrace --replay recording $how >out
        grep -Eq 'a\\(x|u00)1b' out
        run ! grep -q $'\e' out
    done
}

@test "the export for Perfetto has slices that nest, and arrows and intervals that end" {
    systrace --replay "$TESTS_DIR/fixtures/systrace-v1.recording" --format chrome >out
    holds '.traceEvents | def ids($phase): map(select(.ph == $phase).id) | sort;
        ids("b") == ids("e") and ids("s") == ids("f") and (ids("s") | length) > 0 and
        any(.ph == "b" and .name == "measured" and .cat == "signpost") and any(.ph == "M" and .args.name == "waiter") and
        any(.name == "blocked" and .dur > 50000 and (.args.stack // "" | contains("want_the_lock"))) and
        all(map(select(.ph == "X" and .cat != "interrupt")) | group_by([.pid, .tid])[];
            . as $slices | all(range(1; length); $slices[. - 1] as $before | $before.ts + $before.dur <= $slices[.].ts + 0.0005))' <out
}

@test "a recording of the first version opens whole, for anyone, and so does what is left of a cut one" {
    cp "$TESTS_DIR/fixtures/systrace-v1.recording" recording
    chmod 644 recording
    "${as_user[@]}" systrace --replay - --json <recording |
        holds 'def within($old): . as $new | if $old | type == "object" or type == "array"
            then all($old | keys[]; . as $key | $new[$key] | within($old[$key])) else . == $old end; within($old[0])' \
            --slurpfile old "$TESTS_DIR/fixtures/systrace-v1.json"
    head -c -12 recording >short
    systrace --replay short --json | holds '.notes[0] | contains("was cut short")'
    refuses 1 'replay it with prof report' systrace --replay "$TESTS_DIR/fixtures/prof-v1.recording"
    refuses 1 'replay it with systrace' prof report recording
}

@test "what cannot be done is refused in one line" {
    cp "$TESTS_DIR/fixtures/systrace-v1.recording" recording
    refuses 2 "there is no topic 'mice'; choose calls, faults, interrupts, disk, kernel-locks or signposts" systrace --omit mice 1
    refuses 2 "there is no call 'fsnyc'" systrace --trigger-call fsnyc:1ms 1
    refuses 2 'leaves out what another option needs' systrace --omit calls --stacks=calls 1
    refuses 2 'would overwrite the recording' systrace --replay recording -o recording
    refuses 2 'later than --from' systrace --replay recording --from 2 --to 1
    refuses 1 'the trace ends at 0.0' systrace --replay recording --from 2
    refuses 1 'no such thread' systrace --replay recording --thread nobody
    refuses 1 "the trace has no 'fsync'" systrace --replay recording --longest fsync
    refuses 1 'needs a terminal' systrace --live -- true
    need_source tracefs
    refuses 1 'tracefs needs root.*run with sudo' "${as_user[@]}" systrace -- touch ran
    [ ! -e ran ]
    if unshare --time true; then
        refuses 1 'time namespace shifts the clock' unshare --time --monotonic 100 --fork systrace --omit disk -- true
    fi
    refuses 1 'ends before tracing began' systrace --omit disk --delay 10 -- true
}

@test "a futex that two processes map at different addresses is one lock" {
    gcc -w -xc - -o shares <<'END'
#include <sys/mman.h>
#include <sys/syscall.h>
static void await(int *word) { syscall(SYS_futex, word, 0, 0, 0L); }
static void wake(int *word) { while (syscall(SYS_futex, word, 1, 1) < 1) usleep(1000); }
int main(void) {
    int fd = memfd_create("word", 0);
    ftruncate(fd, 4096);
    int *one = mmap(0, 4096, 3, MAP_SHARED, fd, 0), *other = mmap(0, 4096, 3, MAP_SHARED, fd, 0);
    if (fork()) await(one), wake(one), wait(0L); else wake(other), await(other);
    return 0;
}
END
    trace -- ./shares
    reports '[.locks[] | select(.kind == "futex") | .count] == [2]'
}

@test "a static program of musl's gets the note on its conditions, and one of glibc's does not" {
    command -v musl-gcc >/dev/null || skip 'it needs musl-gcc'
    echo 'int main(void) { return usleep(200000); }' >nap.c
    musl-gcc -w -static -s nap.c -o of-musl
    gcc -w -static -s nap.c -o of-glibc
    trace -- ./of-musl
    reports 'any(.notes[]; contains("in a musl program"))'
    trace -- ./of-glibc
    reports 'all(.notes[]; contains("in a musl program") | not)'
}
