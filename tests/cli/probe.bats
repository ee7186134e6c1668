#!/usr/bin/env bats
# probe on workloads whose calls are known.
# shellcheck disable=SC2016
# shellcheck source=tests/probe.bash
source "$BATS_TEST_DIRNAME/../probe.bash"

@test "the counts for hotspots equal its rounds exactly" {
    ask 'pid:a.out:hot_*:entry' pid::descend:return --by function -- hotspots 0.2
    rounds=$(awk '$1 == "rounds" { print $2 }' said)
    answers ".lost == 0 and counts == {hot_sixty: $rounds, hot_thirty: $rounds, hot_ten: $rounds, descend: (20 * $rounds)}"
    ask --calls 'hot_*' --calls descend -- hotspots 0.1
    rounds=$(awk '$1 == "rounds" { print $2 }' said)
    answers "edges == {\"descend>descend\": (19 * $rounds), \"descend>hot_thirty\": $rounds} and calls.hot_ten == $rounds"
}

@test "recursion, threads, tail calls, longjmp and exceptions leave the counts right and the target unharmed" {
    need_detours
    detours 3 >expected
    ask --calls '*' -- detours 3
    cmp said expected
    answers "$(detours_are_right 6)"' and .source == "uprobes" and .call_cost_ns > 0'
    grep -q 'whose code is not probed; see --everywhere' err
    answers 'calls.count_down == 6 and [.left_out[].function] - ["inlined code"] == ["falls_through"]'
    ask --calls '*' --everywhere -- detours 3
    answers "$(detours_are_right 9)"
    ask --calls forward --calls nap -- detours 3
    answers 'calls.forward == 6 and .cost_ns == .call_cost_ns * calls.nap'
}

@test "a program built with -finstrument-functions gets the same report, without privilege" {
    need_detours
    "${as_user[@]}" probe --json -o answer --calls '*' -- detours-instrumented 3 >said
    detours 3 | cmp said -
    answers "$(detours_are_right 9)"' and .source == "preload" and .call_cost_ns > 0'
    probe --json -o answer --calls play --calls 'l*' -- env detours-instrumented 3
    answers 'edges == {"play>leaf": 36, "play>leap": 9, "leap>leap": 27}'
    run -1 probe --calls lead -- detours-instrumented 1
    [[ $output == *"the nearest: leaf, leap"* || $output == *"the nearest: leap, leaf"* ]]
    refuses 1 'no call was counted; build the program with -finstrument-functions' probe --source preload --calls '*' -- true
    refuses 1 'is statically linked' probe --source preload --calls '*' -- stacks-static
}

@test "a jump through the PLT, an abandoned loop and data among code are not mistaken" {
    need_detours
    ask --calls asks --calls rests --calls main -- snags dispatch
    answers 'edges == {"main>asks": 10, "main>rests": 10}'
    LD_BIND_NOW=1 ask --calls asks --calls libc:getppid -- snags dispatch
    answers 'edges == {"asks>getppid": 10}'
    ask pid::circles:entry --by function -- snags circle
    answers 'counts == {circles: 10}'
    ask --calls constant --calls main -- snags data
    answers '[.left_out[].function] == ["constant"]'
    [ "$(cat said)" = c3c3c3c3 ]
}

@test "what the kernel would refuse in silence is left out, and named" {
    need_detours
    ask --calls locks --calls hops --calls main -- snags prefixes
    answers '[.left_out[].function] | sort == ["hops", "locks"]'
    ask pid::hops:entry --by function -- snags prefixes
    answers 'counts == {hops: 1}'
    echo 'void _start(void) {}' | cc -xc - -nostdlib -static -Wl,-N -o writable 2>/dev/null
    refuses 1 'its code is in writable memory' probe pid:a.out:_start:entry -- ./writable
}

@test "a static probe reads variables, and its semaphore is raised only where the kernel can find it" {
    need_detours
    cat >guarded.c <<'END'
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>
#include <unistd.h>
volatile unsigned short own_tick_semaphore __attribute__((section(".probes")));
int plain = -7, pair[2] = {1, 2};
int main(void) {
    dprintf(1, "ready %d\n", getpid());
    while (!own_tick_semaphore) usleep(1000);
    for (int i = 0; i < 300; i++, usleep(1000)) STAP_PROBE2(own, tick, plain, pair[1]);
}
END
    cc -O2 guarded.c -o padded
    ask usdt::own:tick --by arg0,arg1 -- ./padded
    answers '.rows == [{arg0: -7, arg1: 2, count: 300}]'
    command -v ld.lld >/dev/null || skip 'there is no lld'
    cc -O2 -fuse-ld=lld guarded.c -o packed
    refuses 1 'segments share pages.*give a pid' probe usdt::own:tick -- ./packed
    sed -i 's/i < 300/own_tick_semaphore/' guarded.c
    clang -O2 -fuse-ld=lld guarded.c -o packed
    start ./packed
    ask -t 0.3 usdt::own:tick --by arg0,arg1 "$pid"
    answers '.rows | map([.arg0, .arg1]) == [[-7, 2]]'
    answers '.doubts[0] | test("hits end if the target loads that file again")'
    eventually has_ended "$pid"
}

@test "an entry that waits for its text counts once, also if the call never returns" {
    need_detours
    printf fifo >name
    mkfifo fifo
    count='[.rows[] | select(.filename == ("fifo", null))]'
    attach probe --json syscall::openat:entry --by filename -- sh -c 'exec snags stall >said'
    eventually grep -qs ready said
    pid=$(awk '{ print $2 }' said)
    started+=("$pid")
    eventually state_is "$pid" S
    kill "$job"
    wait "$job" || true
    holds "$count"' == [{filename: null, count: 1}]' <out
    printf name >name
    ask syscall::openat:entry --by filename -- snags stall
    answers '.lost == 0 and [.rows[] | select(.filename == ("name", null))] == [{filename: "name", count: 2}]'
    ask syscall::exit_group:entry --by 'str(arg0)' -- true
    answers '.hits == 1'
}

@test "the library survives dlclose, a jump out of a handler, exit and a small address space" {
    need_detours
    for name in one two; do
        echo "void $name(void) {}" | cc -xc - -shared -fPIC -finstrument-functions -o $name.so
    done
    probe --json -o answer --calls "$PWD/one.so:*" --calls two --calls gone -- snags-instrumented reload 2>err
    answers 'calls == {one: 3, two: 5}'
    grep -q "no function that was called matches 'gone'" err
    probe --json -o answer --calls 'a.out:rests' -- snags-instrumented alarms
    answers 'calls == {rests: 10}'
    probe --json -o answer --source preload --calls quits -- sh -c 'ulimit -v 50000; exec snags-instrumented quit'
    answers '.total_ns >= 20e6'
    probe --json -o answer --source preload --calls fibonacci -- sh -c 'for _ in $(seq 30); do detours-instrumented 1; done' >said
    answers '.lost == 0 and calls == {fibonacci: (30 * 3 * 177)}'
    ask --calls libc:usleep -- snags-instrumented quit
    answers '.source == "uprobes" and calls == {usleep: 1}'
}

@test "a process whose first thread has gone is armed again, and the report tells of the gap" {
    need_detours
    ask pid::rests:entry --by function -- snags tick
    answers '.hits == 501 and .doubts == []'
    ask pid::rests:entry --by function -- snags replace
    answers '(.hits == 500 or .hits == 501) and (.doubts | length == 1 and (.[0] | test("in a later one")))'
    ask pid::rests:entry --by function -- snags relay
    answers '(.hits == 500 or .hits == 501) and (.doubts | length == 1 and (.[0] | test("first thread")))'
    start snags leave
    eventually state_is "$pid" Z
    refuses 1 'first thread of process .* has exited.*add --everywhere' probe pid::rests:entry "$pid"
}

@test "so is a program that gains privileges, by setuid or by capabilities" {
    need_bpf
    has_timer() {
        attach probe --json profile:::99hz --fields pid,stack -- "$@" 60
        eventually grep -q '"hot_sixty".*"main"' out
        kill "$(sed -n 's/^ready //p' out)"
        wait "$job" || true
        grep -q 'gained privileges.*first moments' err
    }
    setuid_copy hotspots
    has_timer ./other
    ask profile:::99hz --by function -- sh -c 'true | /bin/true'
    answers '.doubts == []'
    cp "$(type -P hotspots)" capable
    setcap cap_net_raw+ep capable || skip 'files here take no capabilities'
    has_timer "${as_user[@]}" env ./capable
}

@test "coroutines and a handler on another stack have their own callers, and a guess is called one" {
    cc -D_GNU_SOURCE -I"$TESTS_DIR/.." -O2 -pthread -finstrument-functions "$TESTS_DIR/workloads/coroutines.c" -o instrumented
    functions=(--calls={run,rest,task,step,before,after,handler,interrupted})
    own='{"run>rest": 11, "task>step": 30, "step>before": 30, "step>after": 30}'
    for mode in ucontext threads; do
        probe --json -o answer "${functions[@]}" -- ./instrumented $mode
        answers "edges == $own and .doubts == [] and any(.functions[]; .function == \"run\" and .total_ns > 11e6)"
    done
    probe "${functions[@]}" -- ./instrumented raw | grep -q '^Doubt: .*switched stacks'
    for program in ./instrumented coroutines; do
        ask "${functions[@]}" -- $program handler
        answers '.doubts == [] and edges ==
            {"interrupted>before": 10, "interrupted>handler": 10, "handler>rest": 10, "interrupted>after": 10}'
    done
    ask "${functions[@]}" -- coroutines raw
    answers "edges == $own + {\"run>task\": 3} and (.doubts[0] | test(\"switched stacks\"))"
    for mode in ucontext threads; do
        ask pid:a.out:step:return --where 'int(arg0) == int(retval) and elapsed > 1ms' --by function -- coroutines $mode
        answers '.hits == 30'
    done
}

@test "a Go function has its own registers, and a goroutine its own calls, wherever its stack moves" {
    need_detours
    command -v go >/dev/null || skip 'there is no go'
    cat >deep.go <<'END'
package main
import "time"
//go:noinline
func deep(n int) int { if n == 0 { time.Sleep(5 * time.Millisecond); leaf(); return 0 }; return deep(n-1) + 1 }
//go:noinline
func leaf() {}
//go:noinline
func task(done chan int) { deep(200); leaf(); done <- 1 }
func main() { done := make(chan int); for range [8]int{} { go task(done) }; for range [8]int{} { <-done } }
END
    GOCACHE=$PWD/cache go build -o deep deep.go
    ask pid:a.out:main.deep:entry --value arg0 -- ./deep
    answers '.rows[0] | .count == 8 * 201 and .sum == 8 * 20100'
    ask pid:a.out:main.deep:return --where 'arg0 == retval and elapsed >= 5ms' --by function -- ./deep
    answers '.hits == 8 * 201'
    ask --calls=main.{task,deep,leaf} -- ./deep
    answers 'edges == {"main.task>main.deep": 8, "main.deep>main.deep": 1600, "main.deep>main.leaf": 8, "main.task>main.leaf": 8} and
        any(.functions[]; .function == "main.task" and .total_ns >= 8 * 5e6)'
}

@test "the call graph goes into prof's reports and exports" {
    need_detours
    probe --calls '*' --record recording --format folded -o folded -- detours-instrumented 2
    grep -Eq '^detours-instrum-[0-9]+;main;play;catch_leap;(leap;){3}leap [0-9]+$' folded
    prof report recording --json | holds 'any(.rows[]; .function == "nap" and .self_samples == 6 and .total_ns > 12e6)'
    prof report recording --tree | grep -Eq 'TOTAL +CALLS +NAME'
    prof report recording | grep -q "the probes add about"
    probe --calls '*' --format svg -o flame.svg -- detours-instrumented 1
    xmllint --noout flame.svg
    probe --calls '*' --format speedscope -o speedscope -- detours-instrumented 1
    holds 'any(.shared.frames[]; .name == "fibonacci")' <speedscope
}

@test "a call graph of format 1 opens whole" {
    prof report "$TESTS_DIR/fixtures/probe-v1.recording" --json |
        holds '.source == "preload" and (.rows[0] | .function == "nap" and .self_samples == 6 and .self_ns == 12478974) and
            any(.rows[]; .function == "fibonacci" and .self_samples == 1062)'
}

@test "a line has the arguments, and a return those of its entry, but no page is brought in for a text" {
    need_detours
    ask pid::greet: --fields 'point,str(arg0),int(arg1),int(retval),elapsed,stack' -- detours 0
    jq -sc . answer | holds 'map([.point, .arg0, .arg1, .retval]) ==
        [["entry", null, -7, null], ["return", null, -7, -2], ["entry", "hello", -7, null], ["return", "hello", -7, -2]] and
        .[1].elapsed_ns > 0 and all(.stack | map(.function) | .[:2] == ["greet", "main"])'
    ask pid::greet:return --where 'retval < 0' --by retval -- detours 0
    answers '.rows == [{retval: -2, count: 2}]'
    probe syscall::access: -o out -- detours 0
    grep -Eq '^[0-9:.]{15} detours [0-9]+ syscall::access:entry filename="ello" mode=0$' out
    grep -Eq ':return filename="ello" mode=0 retval=-2 errno=ENOENT elapsed=[0-9.]+[num]s$' out
    ask 'pid::app::raise:entry' pid::count_down:entry pid::forward:return --by function,retval -- detours 2
    answers '[.rows[] | [.function, .retval, .count]] | sort == [["app::raise(int)", null, 16], ["count_down", null, 4], ["forward", null, 4]]'
}

@test "a condition compares ids, names, numbers, texts, results and times" {
    touch here
    count() {
        ask syscall::openat:return --by function --where "$1" -- sh -c 'true <here; true <gone; cat here; :'
        answers ".hits == $2"
    }
    count 'filename == "here"' 2
    count 'arg1 ~ "?ere" and process != "cat" and pid == tid and thread > 0' 1
    count 'errno == ENOENT and not (filename ~ "/*" or retval >= 0)' 1
    count 'filename == "gone" && (elapsed > 1m || flags & 0x1)' 0
    count "elapsed > 0ns and (filename == 'here' or filename == 'gone') and thread = 'sh' and dfd == -100" 2
}

@test "an aggregation has a count, a sum, extremes, an average and a histogram" {
    need_detours
    ask usdt::detours:round --by 'process,str(arg1)' --value arg0 --histogram -- detours 10
    answers '.rows == [{process: "detours", arg1: "text", count: 20, sum: 90, min: 0, average: 4.5, max: 9, histogram:
        ([[0, 0, 2], [1, 1, 2], [2, 3, 4], [4, 7, 8], [8, 15, 4]] | map({from: .[0], to: .[1], count: .[2]}))}]'
    ask pid::leaf:entry --by stack -- detours 5
    answers '[.rows[] | select(.stack[1].function == "catch_raise") | .count] == [5, 5] and .hits == 40'
    ask pid::nap:return --value elapsed -- detours 2
    answers '.rows[0] | .count == 4 and .min >= 2e6'
}

@test "what the kernel sums up is what the tool would, also beyond its room" {
    # A condition on the CPU has every hit sent.
    agree() {
        ask --where "$1" "${@:2}"
        jq -S '.rows | sort' answer >summed
        ask --where "($1) and cpu >= 0" "${@:2}"
        answers '.lost == 0 and .hits > 20'
        jq -S '.rows | sort' answer | cmp - summed
    }
    agree 'arg3 == 1' pid::auscult_signpost_site_:entry --by process --value arg2 --histogram -- turns idle 6000
    answers '.rows[0] | .count == 6000 and .sum == 17997000 and .max == 5999 and (.histogram | length) == 14'
    agree 'arg2 & 1' pid::auscult_signpost_site_:entry --by arg2 -- turns idle 6000
    agree 'function != "mmap"' 'syscall::[aco]*:return' --by function,errno --value retval --histogram -- sh -c 'ls /usr /gone; :'
}

@test "a running process is probed in all its threads, and nobody else is" {
    head -c 4096 /dev/zero >data
    start filestorm data 1000000000 0 100000
    start hotspots 60
    stranger=$pid
    start hotspots 60 2
    ask -t 0.3 pid::hot_ten:entry syscall::pread64:entry profile:::500hz --by provider,pid "$pid"
    answers "[.rows[] | [.provider, .pid]] | sort == [[\"pid\", $pid], [\"profile\", $pid]]"
    run ! grep -q uprobes "/proc/$stranger/maps"
    ask -t 0.2 profile:::1ms --by stack "$pid"
    answers 'any(.rows[].stack; .[0].function == "hot_sixty" and .[1].function == "main")'
}

@test "a tracepoint has its fields, and children are followed" {
    ask tracepoint:sched::sched_process_exec --by filename -- sh -c '/bin/true; /bin/true; /bin/sleep 0'
    answers '[.rows[] | select(.filename | test("^/bin/(true|sleep)")) | [.filename, .count]] == [["/bin/true", 2], ["/bin/sleep", 1]]'
    ask tracepoint:task:task_rename: --fields 'newcomm,process' -- sh -c 'printf "a\033\"b" >/proc/self/comm'
    tail -1 answer | holds '.newcomm == "a\u001b\"b"'
    if probe -l tracepoint:syscalls::sys_enter_openat >/dev/null; then
        ask tracepoint:syscalls::sys_enter_openat -- true
        tail -1 answer | holds '.args | .dfd == -100 and all(keys[]; endswith("_val") | not)'
    fi
    probe tracepoint:task:task_rename: -o out -- sh -c 'printf "a\033b" >/proc/self/comm'
    grep -Fq 'newcomm="a\x1bb"' out
}

@test "a 32-bit program's calls go by their own table" {
    narrow </dev/null || skip 'the kernel runs no 32-bit programs'
    ask syscall:::entry --fields function,arg0 -- narrow </dev/null
    jq -sc . answer | holds 'map([.function, .arg0]) == [["pread64", 0], ["close", 0], ["exit", 0]]'
}

# Whether a function's first instruction, as the process has it, is a breakpoint.
is_armed() {
    local base offset
    base=$(awk '/hotspots/ { sub(/-.*/, "", $1); print $1; exit }' "/proc/$pid/maps")
    offset=$(nm "$(command -v hotspots)" | awk '$3 == "hot_ten" { print $1 }')
    [ "$(dd if="/proc/$pid/mem" bs=1 skip=$((0x$base + 0x$offset)) count=1 2>/dev/null | od -An -tx1)" = ' cc' ]
}

is_disarmed() {
    ! is_armed
}

@test "no probe stays armed after any exit" {
    need_bpf
    [ "$(uname -m)" = x86_64 ] || skip "it knows only x86's breakpoint"
    start hotspots 60
    for signal in INT KILL; do
        attach probe pid::hot_ten: --by function "$pid"
        is_armed
        kill -$signal "$job"
        eventually is_disarmed
    done
    attach probe pid::hot_ten: --by function "$pid"
    kill -KILL "$(pgrep -P "$job" -x auscult-probes)"
    wait "$job" || status=$?
    [ "$status" -eq 1 ]
    grep -q 'the helper that held the probes was killed' err
    eventually is_disarmed
    state_is "$pid" R
}

@test "lost hits are counted" {
    need_bpf
    start_storm 50000
    attach probe --json syscall::pread64:entry --where 'count == 512' --by cpu "$pid"
    kill -STOP "$job"
    kill -CONT "$pid"
    eventually has_ended "$pid"
    kill -CONT "$job"
    wait "$job"
    holds '.lost > 0 and .hits + .lost >= 50000 and .hits + .lost < 50010' <out
}

@test "a process that is stuck is not probed" {
    need_bpf
    need_fuse
    start stuck mmap-lock 10
    refuses 1 'is stuck, so its code cannot be probed; see ptop --why' probe pid:libc.so.6:malloc:entry "$pid"
}

@test "probes are listed with their arguments, also without privilege" {
    need_detours
    "${as_user[@]}" probe -l 'pid::hot_*:entry' usdt::detours -- detours >out 2>&1 || true
    grep -q "no probe matches 'pid::hot_\*:entry'" out
    "${as_user[@]}" probe -l 'pid:a.out:is_*' usdt::detours -- detours >out
    [ "$(cut -d' ' -f1 out | sort | xargs)" = "$(echo pid:detours:is_{even,odd}:{entry,return} usdt:detours:detours:round)" ]
    grep -q 'round  *int32_t arg0, u*int64_t arg1$' out
    need_bpf
    probe -l syscall::openat:entry | grep -q ' int dfd, const char \*filename, int flags, umode_t mode$'
    probe -l --json tracepoint:sched::sched_switch | holds '.point == "sched_switch" and any(.arguments[]; .name == "next_pid")'
}

@test "a mistake is pointed at, and the command is not run" {
    need_detours
    refuses 2 'expected a field, a number or a text in quotes, at column 10: retval > -->and x$' probe a --where 'retval > and x'
    refuses 2 'expected a number, at column 8: pid == -->"sh"' probe a --where 'pid == "sh"'
    refuses 2 'expected \), at column 9' probe a --by 'str(arg0'
    refuses 2 'a histogram of what' probe a --histogram
    refuses 2 'which probe' probe 1
    refuses 1 'libgone is no program or library' probe -l pid:libgone:free
    refuses 1 "no probe matches 'usdt:a.out'; probe -l" probe -l usdt:a.out -- true
    need_bpf
    refuses 1 "there is no function 'maloc'; the nearest: malloc" probe pid:libc.so.6:maloc:entry -- touch ran
    refuses 1 "there is no provider 'syscal'; the nearest: syscall" probe syscal::open -- touch ran
    refuses 1 "there is no name 'retrun'; the nearest: return" probe syscall::read:retrun -- touch ran
    refuses 2 "no field 'fdd'; the nearest is fd.*-->fdd == 1" probe syscall::read:entry --where 'fdd == 1' -- touch ran
    refuses 2 'only a return has elapsed' probe syscall::read:entry --value elapsed -- touch ran
    refuses 1 'matches too much: a run can probe 250' probe tracepoint::: -- touch ran
    refuses 1 'matches too much: a run can probe 5000' probe 'pid:libstdc++::' pid:libc:: -- detours
    refuses 1 'strlen cannot be probed: it only chooses among versions' probe pid:libc:strlen:entry -- touch ran
    [ "$(uname -m)" != x86_64 ] || refuses 1 'memcpy cannot be probed' probe pid:libc:memcpy:entry -- touch ran
    refuses 1 'BPF needs root.*run with sudo' "${as_user[@]}" probe syscall::read:entry -- touch ran
    [ ! -e ran ]
    run -3 probe syscall::close:entry --by function -- sh -c 'exit 3'
}

@test "each one-liner of the manual works" {
    need_bpf
    count=0
    while read -r line; do
        echo "$line"
        [[ $line != *kernel::* ]] || continue
        line=${line/python3//usr/bin/python3}
        bash -c "${line/probe /probe -o out }" >/dev/null </dev/null
        [ "$(wc -l <out)" -ge 2 ]
        count=$((count + 1))
    done < <(sed -n '/^\.Sh EXAMPLES/,/^\.Sh SEE/s/^\(probe .*\)/\1/p' < <(sed -z 's/ \\e\n */ /g' "$(dirname "$(command -v probe)")/../share/man/man1/probe.1"))
    [ $count -ge 12 ]
}

@test "inlined calls, and a register that is taken for a negative int, are noted where they occur" {
    gcc -g -O2 -xc - -o mixed <<'END'
volatile long sink;
__attribute__((always_inline)) inline void both(long n) { sink = n; }
extern void both(long n);
__attribute__((noipa)) void apart(long n) { sink = n; }
int main(int argc, char **argv) { void (*volatile call)(long) = both; both(1); call(2); apart(argc > 1 ? 0xfffffffeL : -2L); return 0; }
END
    ask pid::both:entry --by function -- ./mixed
    answers 'counts == {both: 1} and any(.left_out[]; .reason | contains("inlined calls of both,"))'
    ask pid::apart:entry --by arg0 -- ./mixed
    answers '.left_out == [] and .doubts == []'
    ask pid::apart:entry --by arg0 -- ./mixed wide
    answers 'any(.doubts[]; contains("negative int"))'
    ask pid::apart:entry --fields arg0 -- ./mixed wide
    grep -q 'negative int' err
    ask pid::apart:entry --by 'hex(arg0)' -- ./mixed wide
    answers '.doubts == []'
}

@test "a FUSE server's lack of memory or descriptors is not ours" {
    need_fuse
    mkdir mount
    for failure in 'lookup 12' 'open 23' 'read 12'; do
        # shellcheck disable=SC2086
        start failing_fuse mount $failure
        refuses 1 'is no program or library that can be read' probe -l "pid:$PWD/mount/file:*:entry"
        umount -l mount
    done
}
