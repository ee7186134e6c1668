#!/usr/bin/env bats
# No tool changes what its target's calls return.
# shellcheck source=tests/trace.bash
source "$BATS_TEST_DIRNAME/../trace.bash"

# The tools get all of its time. Its wait is a minute long, so one that began again would show.
start_witness() {
    start "$@" witness 60
    eventually sleeps_in "$pid" poll
    sleeps=$(grep '^voluntary_ctxt' "/proc/$pid/status")
}

# Nothing has woken the main thread, and no call has been short.
witness_is_undisturbed() {
    [ "$(grep '^voluntary_ctxt' "/proc/$pid/status")" = "$sleeps" ]
    eventually is_untraced "$pid"
    kill -USR1 "$pid"
    wait "$job" || true
    grep -E '^calls [1-9][0-9]* short 0 eintr 0 ' "$log"
}

# usage: look_with_each_tool [PREFIX]...
look_with_each_tool() {
    "$@" heap "$pid" | grep -q 'nodes malloced'
    "$@" leaks "$pid" | grep -q ' 0 leaks for'
    "$@" sample "$pid" 0.3 | grep -q ' compute_loop '
    "$@" prof record -t 0.3 -o profile "$pid"
    prof report profile | grep -q ' compute_loop'
    "$@" vmmap "$pid" >/dev/null
}

@test "root's tools leave transfers and waits alone" {
    need_root
    need_bpf
    start_witness
    look_with_each_tool
    for source in bpf tracefs; do
        fsusage --source $source -t 0.2 "$pid" | grep -q B=4194304
        scusage --source $source -b -t 0.2 "$pid" | grep -q recvfrom
    done
    probe -t 0.2 pid:libc.so.6:write:entry "$pid" >/dev/null
    systrace -t 0.2 "$pid" >/dev/null
    witness_is_undisturbed
}

@test "so do a user's" {
    need_user_sampling
    start_witness "${as_user[@]}"
    look_with_each_tool "${as_user[@]}"
    witness_is_undisturbed
}

@test "so do all where perf events and BPF are denied, and the computing thread is still sampled" {
    need_source ptrace
    start_witness "${as_user[@]}"
    look_with_each_tool "${as_user[@]}" confined
    rm profile
    look_with_each_tool confined
    confined sample "$pid" 0.1 2>&1 | grep -q 'using ptrace'
    witness_is_undisturbed
}

@test "fsusage and scusage attach by ptrace only when asked, and name the price" {
    start "${as_user[@]}" antics threads 0
    for tool in fsusage scusage; do
        refuses 1 'run with sudo, or add --source ptrace .*, which makes each call .* slower' "${as_user[@]}" $tool "$pid"
    done
    refuses 1 'add --source ptrace' "${as_user[@]}" fsusage -wait no-such-program
}

@test "a command that is traced by ptrace has whole transfers, and each is printed once" {
    "${as_user[@]}" fsusage --json --output calls -- witness 1 >result
    grep -E '^calls [1-9][0-9]* short 0 eintr 0 ' result
    # Each of its four threads may finish one more between the count and the exit.
    made=$(awk '/^calls/ { print $2 }' result)
    jq -s 'map(select(.bytes == 4194304)) | length' calls | holds ". >= $made and . <= $made + 4"
    jq -s . calls | holds 'all(.[]; .errno == null or (.errno | test("EINTR|ERESTART") | not))'
    "${as_user[@]}" scusage -b -- witness 0.5 | grep -E '^calls [1-9][0-9]* short 0 eintr 0 '
}

@test "each kind of call that can return early is whole under ptrace, amid ignored signals" {
    blocking 1 | grep -x '28 rounds, 0 wrong'
    for prefix in env confined; do
        "${as_user[@]}" $prefix scusage -b --output /dev/null -- blocking 3 >result
        cat result
        grep -qx '84 rounds, 0 wrong' result
    done
}

# usage: write_amid SIGNAL SETUP: a large write by python, and that signal while it waits.
write_amid() {
    rm -f pipe && mkfifo -m 666 pipe
    exec 7<>pipe
    start "${as_user[@]}" fsusage --output /dev/null -- /usr/bin/python3 -c "import ctypes, os, signal
$2
print('ready', os.getpid(), flush=True)
print('wrote', os.write(os.open('pipe', os.O_WRONLY), bytes(1 << 20)))" 2>err
    eventually sleeps_in "$pid" pipe_write
    kill "-$1" "$pid"
    timeout 20 head -c 1048576 <&7 >/dev/null
    wait "$job"
    grep -x 'wrote 1048576' "$log"
}

@test "a SIGCONT that is blocked cuts no traced call short" {
    write_amid CONT 'signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])'
}

@test "a command that makes itself unreadable, or starts a tracer of its own, is let go" {
    need_root
    write_amid WINCH 'ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)'
    grep -q 'not traced from here on, since it no longer lets its owner read it' err
    "${as_user[@]}" fsusage --output /dev/null -- strace -o trace -e trace=exit_group true 2>err
    grep -q '^exit_group(0)' trace
    grep -q 'not traced from here on, since another tracer' err
}

@test "a transfer is finished by the call that began it, which a seccomp filter allows" {
    need_source ptrace
    mkfifo pipe
    exec 7<>pipe
    background python3 -c 'import os; os.writev(1, [bytes(1 << 19)] * 2)' >pipe
    target=$job
    eventually sleeps_in "$target" pipe_write
    call=$(cut -d' ' -f1 "/proc/$target/syscall")
    attach fsusage --source ptrace "$target"
    eventually sleeps_in "$target" pipe_write
    [ "$(cut -d' ' -f1,4 "/proc/$target/syscall")" = "$call 0x1" ]
}

@test "pages that a fork has left shared stay shared" {
    need_source ptrace
    start python3 -c 'import os, time
data = [os.urandom(4000) for _ in range(10000)]
if os.fork() == 0:
    print("ready", os.getpid(), flush=True)
time.sleep(60)'
    started+=("$pid")
    heap "$pid" | grep -q 'nodes malloced'
    awk '$1 == "Shared_Dirty:" { print $2 }' "/proc/$pid/smaps_rollup" | holds '. > 39000'
}

@test "each kind is finished when a stop lands in it, also after the tool has gone" {
    need_source ptrace
    start blocking 0 quiet
    target=$job
    for ending in INT KILL INT KILL INT KILL; do
        attach scusage -b --source ptrace "$pid"
        kill -$ending "$job"
        wait "$job" || true
        eventually is_untraced "$pid"
    done
    for _ in 1 2; do
        heap "$pid" >/dev/null
        eventually is_untraced "$pid"
    done
    sample --source ptrace "$pid" 0.5 >/dev/null
    touch stop
    wait "$target"
    cat "$log"
    grep -q ' rounds, 0 wrong$' "$log"
}

@test "the helper outlives a killed tool to finish a write, and holds none of its pipes" {
    need_source ptrace
    mkfifo pipe output
    exec 7<>pipe
    background chores big-write >pipe 2>result 7>&-
    target=$job
    eventually sleeps_in "$target" pipe_write
    background cat output >/dev/null
    reader=$job
    background fsusage --verbose --source ptrace "$target" >output 2>err
    eventually grep -q 'attached to' err
    helper=$(tracer_of "$job")
    kill -KILL "$job"
    wait "$reader"
    grep -q "^TracerPid:.$helper" "/proc/$target/status"
    [ "$(head -c 1048576 <&7 | wc -c)" -eq 1048576 ]
    wait "$target"
    [ "$(cat result)" = 'wrote 1048576' ]
    eventually has_ended "$helper"
}

@test "a 32-bit program's write is finished too" {
    need_source ptrace
    [ "$(uname -m)" = x86_64 ] || skip 'only x86-64 can'
    cc -m32 -O1 -static -nostdlib -fno-pie -Wl,-e,start -xc -o program - <<'END'
static char bytes[1 << 20];
static long call(long number, long a, long b, long c) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
    return number;
}
void start(void) {
    long parts[] = {(long)bytes, 100000, (long)bytes, sizeof bytes - 100000};
    call(1, call(146, 1, (long)parts, 2) != sizeof bytes, 0, 0);
}
END
    mkfifo pipe
    exec 7<>pipe
    background ./program >pipe
    target=$job
    eventually sleeps_in "$target" pipe_write
    attach fsusage --source ptrace "$target"
    head -c 1048576 <&7 >/dev/null
    wait "$target"
}

@test "dd and python lose nothing to heap, leaks and sample" {
    need_source ptrace
    mkfifo pipe
    for command in 'dd if=/dev/urandom bs=4M count=12 status=none' \
        "python3 -uc 'for _ in range(12): print(\"x\" * ((4 << 20) - 1))'"; do
        background sh -c "exec $command >pipe"
        target=$job
        exec 7<pipe
        for tool in heap leaks 'sample --source ptrace --once'; do
            [ "$(head -c 1M <&7 | wc -c)" -eq 1048576 ]
            $tool "$target" | grep -q "$target"
        done
        [ "$(wc -c <&7)" -eq $((45 << 20)) ]
        wait "$target"
    done
}

# usage: start_busy_main TIMEOUT: the main thread computes, and another waits in epoll_wait.
start_busy_main() {
    start awkward busy-main "$1"
}

# The context switches of every thread but the main one.
switches_of_others() {
    grep ctxt "/proc/$pid/task/"*/status | grep -v "/task/$pid/"
}

@test "sample never wakes a blocked thread for the sake of a busy main one, and says what is missing" {
    need_source ptrace
    start_busy_main -1
    eventually grep -q poll "/proc/$pid/task/"*/wchan
    before=$(switches_of_others)
    confined sample "$pid" 0.5 >out
    grep -q '^Note: .*main thread.* add --source ptrace' out
    [ "$(switches_of_others)" = "$before" ]
    [ "$(grep -c interrupted "$log")" -eq 0 ]
}

@test "it needs no such care for the waits of a runtime, which retries them" {
    need_source ptrace
    cat >spin.go <<'END'
package main
import ("fmt"; "os"; "runtime")
func init() { runtime.LockOSThread() }
func spin() { for {} }
func main() {
    pipe, _, _ := os.Pipe()
    go pipe.Read(make([]byte, 1))
    fmt.Println("ready", os.Getpid())
    spin()
}
END
    GOCACHE=$PWD/cache go build -gcflags=-l spin.go
    cat >spin.py <<'END'
import asyncio, os, threading, time
def spin():
    while True: pass
threading.Thread(target=lambda: asyncio.run(asyncio.sleep(100))).start()
threading.Thread(target=time.sleep, args=(100,)).start()
print("ready", os.getpid(), flush=True)
spin()
END
    echo 'console.log("ready", process.pid); (function spin() { for (;;); })()' >spin.js
    for command in ./spin '/usr/bin/python3 spin.py' 'node spin.js'; do
        # shellcheck disable=SC2086
        start $command
        confined sample --format folded "$pid" 1 | grep -q '[;.]spin '
        kill "$pid"
    done
}

@test "but it does for a runtime's transfers, whose short counts reach the program" {
    need_source ptrace
    mkfifo pipe
    exec 7<>pipe
    start /usr/bin/python3 -c 'import os, threading
threading.Thread(target=os.write, args=(7, bytes(1 << 20))).start()
print("ready", os.getpid(), flush=True)
while True: pass'
    eventually grep -q pipe_write "/proc/$pid/task/"*/wchan
    confined sample "$pid" 0.3 | grep -q '^Note: .*main thread.* add --source ptrace'
}

@test "with --source ptrace the main thread is sampled, and no ignored signal gets through to another" {
    need_source ptrace
    start_busy_main -1
    sample --source ptrace --format folded "$pid" 1 0.2 | grep -q ';main;.*keep_busy '
    heap "$pid" >/dev/null
    [ "$(grep -c interrupted "$log")" -eq 0 ]
}

@test "sample leaves it alone if that would restart another's timeout, and says so" {
    need_source ptrace
    start_busy_main 60000
    sample --source ptrace "$pid" 0.5 >out
    grep -q '^Note: .*main thread.* run with sudo' out
    [ "$(grep -c interrupted "$log")" -eq 0 ]
}

@test "a signal that comes during the pause is handled by the main thread" {
    need_source ptrace
    start awkward handling-main -1
    # Which thread would get it is a race.
    for _ in {1..30}; do
        rm -f ended
        { heap "$pid" >out || true; touch ended; } &
        until [ -e ended ] || [[ $(<"/proc/$pid/stat") == *') t '* ]]; do :; done
        kill -ALRM "$pid"
        eventually test -e ended
        grep -q 'nodes malloced' out
    done
    [ "$(grep -c interrupted "$log")" -eq 0 ]
}

@test "nor does a thread take one of a timer's many signals as it resumes" {
    need_source ptrace
    start awkward ticking-main 0
    for _ in {1..30}; do heap "$pid" | grep -q 'nodes malloced'; done
    touch stop
    wait "$job"
    grep -x '0 sleeps were cut' "$log"
}

@test "sample leaves a main thread running if a handler could then end another's sleep" {
    need_source ptrace
    start awkward ticking-main 0
    confined sample "$pid" 0.5 >out
    grep -q '^Note: .*main thread.* add --source ptrace' out
    touch stop
    wait "$job"
    grep -x '0 sleeps were cut' "$log"
}

# Freezes the tracer of `pid` at a time when it has the main thread stopped, and sends the signal then.
signal_during_pause() {
    local tracer is_paused=false
    until $is_paused; do
        [ ! -e ended ] || return
        [[ $(<"/proc/$pid/stat") == *') t '* ]] || continue
        tracer=$(sed -n 's/^TracerPid:\t//p' "/proc/$pid/status")
        [ "$tracer" -gt 0 ] || continue
        kill -STOP "$tracer"
        eventually state_is "$tracer" T
        state_is "$pid" t && kill "-$1" "$pid" && is_paused=true
        kill -CONT "$tracer"
    done
}

@test "so is one that wakes a thread which was left running" {
    need_source ptrace
    grep -q exec_start /proc/self/sched || skip 'the kernel does not say when a thread last ran'
    start awkward handling-main 4000
    # By then the others' waits are old ones.
    sleep 0.1
    { heap "$pid" >out || true; touch ended; } &
    signal_during_pause ALRM
    eventually test -e ended
    grep -q 'nodes malloced' out
    eventually awk '/waited/ { n++ } END { exit n < 4 }' "$log"
    grep -x 'handled by main' "$log"
    [ "$(grep -c 'interrupted\|another' "$log")" -eq 0 ]
    [ "$(cat "/proc/$pid/task/"*/status | grep -c $'^SigBlk:\t0*$')" -eq 5 ]
}

@test "leaks holds it all the same, and keeps the other's deadline through the signals" {
    need_source ptrace
    grep -q exec_start /proc/self/sched || skip 'the kernel does not say when a thread last ran'
    start_busy_main 4000
    # A wait that began again after this would last over 6 seconds.
    sleep 2
    leaks --json "$pid" | holds '.leaked_blocks == 0 and .blocks > 50000'
    eventually grep -q waited "$log"
    awk '/waited/ { print $2; exit }' "$log" | holds '. >= 4000 and . < 6000'
    [ "$(grep -c interrupted "$log")" -eq 0 ]
}

@test "a block in a register of a thread that is left alone is a possible leak, and none with BPF" {
    need_source ptrace
    start "${as_user[@]}" awkward leak-and-wait 60000
    eventually sleeps_in "$pid" poll
    run -1 "${as_user[@]}" leaks "$pid"
    grep -E "^Process $pid: [45] possible leaks for " <<<"$output"
    grep -E '^Note: .* registers of [12] threads? .* would restart the timeout .* run with sudo' <<<"$output"
    "${as_user[@]}" leaks --json "$pid" | holds '.possible'
    if has_bpf; then
        run -1 leaks "$pid"
        grep -x "Process $pid: 3 leaks for 3000 total leaked bytes." <<<"$output"
        leaks --json "$pid" | holds '.possible == false'
    fi
    [ "$(grep -c interrupted "$log")" -eq 0 ]
}

@test "in a container, the leaks of a command that exits are sure ones" {
    "${as_user[@]}" confined leaks --json -atExit -- leaky 0 | tail -1 | holds '.leaked_blocks == 17 and .possible == false'
    echo nop >empty.s
    "${as_user[@]}" confined leaks --json -atExit -- as empty.s | holds '.possible == false'
}

@test "a setuid child of a traced command keeps its privilege, and a notice says that it was let go" {
    need_root
    install -m 4755 "$(type -P id)" setuid
    install -m 2755 "$(type -P id)" setgid
    [ "$("${as_user[@]}" ./setuid -u)" = 0 ] || skip 'setuid is off here'
    install -m 4755 "$(type -P grep)" interpreter
    printf '#!%s -hse^Uid\n' "$PWD/interpreter" >script
    chmod 755 script
    run -0 --separate-stderr "${as_user[@]}" fsusage --output calls -- \
        sh -c "./setuid -u; $PWD/setgid -g; ./script /proc/self/status; cat /etc/passwd >/dev/null"
    [ "${lines[0]} ${lines[1]}" = '0 0' ]
    [[ ${lines[2]} =~ ^Uid:.65534.0 ]]
    # shellcheck disable=SC2154
    [ "$(grep -c 'is not traced from here on, since .* privileges of' <<<"$stderr")" -eq 3 ]
    grep -q /etc/passwd calls
}

@test "a sample that lands in the exec of a setuid program does not cost it its privilege" {
    need_root
    install -m 4755 "$(type -P id)" setuid
    [ "$("${as_user[@]}" ./setuid -u)" = 0 ] || skip 'setuid is off here'
    install -m 4755 "$(type -P awkward)" setuid
    install "$(type -P awkward)" plain
    run -0 --separate-stderr "${as_user[@]}" sample --source ptrace -file out 60 0.1 -- ./plain setuid-loop 150
    [ "$output" = '0 left' ]
    grep -q setuid_loop out
}
