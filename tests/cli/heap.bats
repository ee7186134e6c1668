#!/usr/bin/env bats
# heap, and the pause that it shares with leaks, on processes that were not prepared.
# shellcheck source=tests/heap.bash
source "$BATS_TEST_DIRNAME/../heap.bash"

@test "the totals are mallinfo's, in one arena and in several" {
    need_attach
    for threads in 0 3; do
        start hoard random $threads
        agrees_with_mallinfo
        leaks_are 0 0 "$pid"
    done
    heap "$pid" >out
    grep -Eq '^Paused: +[0-9.]+[mu]?s, to copy ' out
    [ "$(grep -Ec '^(main|thread|mapped) ' out)" -eq 5 ]
}

# usage: with_glibc VERSION SUITE...: builds the workloads with it, from the first suite that has it.
with_glibc() {
    need_attach
    local root suite
    for suite in "${@:2}"; do
        ! root=$("$TESTS_DIR/glibc" "$suite" "$1") || break
    done
    [ -n "$root" ] || skip "glibc $1 cannot be had from ${*:2}"
    lib=$(dirname "$(find "$root/" -name libc.so.6)")
    for workload in hoard leaky; do
        gcc -O2 -D_GNU_SOURCE -I"$TESTS_DIR/.." --sysroot="$root" -B"$root/usr/lib/$(gcc -dumpmachine)" -L"$lib" \
            -pthread -o $workload "$TESTS_DIR/workloads/$workload.c" -Wl,-rpath,"$lib",-I,"$(echo "$lib"/ld-linux*)"
    done
}

# usage: reads_glibc VERSION SUITE...
reads_glibc() {
    with_glibc "$@"
    for tunables in '' glibc.malloc.tcache_max=1000000:glibc.malloc.hugetlb=1; do
        start env GLIBC_TUNABLES=$tunables ./hoard random 3
        heap --json "$pid" | holds ".glibc == \"$1\""
        agrees_with_mallinfo
        leaks_are 0 0 "$pid"
        vmmap --json "$pid" >map
        grep -q '"arena 0x' map
        grep -q '"block from 0x' map
    done
    start ./leaky 60
    leaks_are 17 8328 "$pid"
    start ./hoard places
    leaks_are 1 40 "$pid"
    start ./hoard remapped
    heap --json "$pid" | holds '.notes == [] and .arenas[-1].blocks == 3'
    start ./hoard corrupt cache
    refuses 1 "heap is corrupt at $(said damaged)" heap "$pid"
    [ "${1#2.}" -ge 35 ] || return 0
    start_logged -- ./hoard forgotten
    leaks_are 3 300 "$pid"
    [[ $output != *'Note:'*'free memory'* ]]
}

@test "glibc 2.31 is read too, but cannot be logged" {
    reads_glibc 2.31 bullseye
    refuses 1 'a glibc before 2.35' mallocdebug -- ./leaky 0
}

@test "and so is 2.41" {
    reads_glibc 2.41 trixie
}

@test "and 2.42, whose caches count free slots and have large bins" {
    reads_glibc 2.42 forky sid
}

@test "and 2.43, which has no fast bins" {
    reads_glibc 2.43 forky sid
}

@test "and 2.44" {
    reads_glibc 2.44 experimental sid forky
}

@test "a glibc of the future is refused, and under mallocdebug is read with a note" {
    with_glibc 2.41 trixie
    perl -0777 -pe 's/(?<!GLIBC_)2\.41/2.99/g' "$lib/libc.so.6" >libc.so.6
    start env LD_LIBRARY_PATH="$PWD" ./leaky 60
    refuses 2 'it has glibc 2.99, and only.*start it with mallocdebug' leaks "$pid"
    start_logged -- env LD_LIBRARY_PATH="$PWD" ./hoard forgotten
    leaks_are 3 300 "$pid"
    [[ $output == *'Note:       it has glibc 2.99'*'can hide a leak'* ]]
}

@test "the anonymous memory that is not malloc's is told" {
    need_attach
    for prefix in env 'mallocdebug --'; do
        # shellcheck disable=SC2086
        start $prefix /usr/bin/python3 -c 'import mmap, os, signal
own = mmap.mmap(-1, 40 << 20, mmap.MAP_PRIVATE)
for at in range(0, len(own), 4096): own[at] = 1
mallocs = b"x" * (30 << 20)
print("ready", os.getpid(), flush=True); signal.pause()'
        started+=("$pid")
        heap --json "$pid" | holds '(.outside_bytes / 1048576 | . >= 40 and . < 55) and
            (.anonymous_bytes - .outside_bytes) / 1048576 >= 30'
        heap "$pid" | grep -Eq '^Outside: +[45][0-9.]+M of its [0-9.]+M of anonymous memory'
    done
}

@test "objects are counted by class, stripped or without RTTI, and so are strings" {
    need_attach
    for flags in -s '-s -no-pie' -fno-rtti; do
        # shellcheck disable=SC2086
        build_zoo $flags
        start ./zoo wait
        heap --json "$pid" | holds '.classes | map({(.class): .blocks}) | add |
            ."zoo::Dog" == 30 and ."zoo::Cat<9>" == 25 and ."(anonymous namespace)::Bat" == 10 and .string == 2000'
    done
    [ "$(heap -addresses zoo::Cat "$pid" | grep -c '^ *\(0x\)\?[0-9a-f]* *88 zoo::Cat<9>$')" -eq 25 ]
    heap "$pid" --json -addresses '*Bat' | holds '.addresses | length == 10 and all(.address | test("[048c]0$"))'
    heap --json -addresses "$pid" | holds '.blocks == (.addresses | length)'
}

@test "--diff says what has grown since a saved report, however that was saved" {
    need_attach
    start hoard grow
    heap --json "$pid" >saved
    heap --diff saved "$pid" | grep -q ': +0 blocks, +0 bytes$'
    kill -USR1 "$pid"
    eventually grep -q grown "$log"
    { printf '\xef\xbb\xbf' && jq . saved | sed 's/$/\r/'; } | heap --diff - --json "$pid" |
        holds '.change_blocks == 101 and (.changes | map([.size, .class, .change_blocks])) == [[1000, "non-object", 100], [40, "string", 1]]'
    heap --diff "$TESTS_DIR/fixtures/heap-v1.json" --json "$pid" | holds '.change_blocks == 101'
    refuses 1 'lists no groups.*save one with heap --json' heap --diff "$TESTS_DIR/fixtures/vmmap-v1.json" "$pid"
    jq '.groups[0].blocks = -1' saved >bad
    refuses 1 'group 1 lacks a sound' heap --diff bad "$pid"
}

@test "a corrupt heap is reported with the address" {
    need_attach
    for how in size cache links top; do
        start hoard corrupt $how
        refuses 1 "heap is corrupt at $(said damaged): .*mallocdebug --guard" heap "$pid"
        refuses 2 "heap is corrupt at $(said damaged)" leaks "$pid"
    done
    start hoard corrupt loop
    refuses 1 'corrupt at 0x.*freed twice' heap "$pid"
}

@test "a sound heap that only looks odd is read whole" {
    need_attach
    start hoard misleading
    leaks_are 0 0 "$pid"
    heap --json "$pid" | holds '.notes == [] and (.arenas[1] | .blocks == 1 and .bytes >= 1048576)'
    start env MALLOC_MMAP_THRESHOLD_=0 leaky 60
    heap --json "$pid" | holds '.blocks == 22 and .arenas[0].system_bytes == 0'
}

@test "what cannot be read is refused, and mallocdebug is offered" {
    need_attach
    start env LD_PRELOAD="$(jemalloc)" leaky 60
    refuses 1 'its malloc is that of libjemalloc.*start it with mallocdebug' heap "$pid"
    refuses 2 'start it with mallocdebug' leaks "$pid"
    start stacks-static
    refuses 1 'no shared glibc that can be read; link it dynamically' heap "$pid"
    start hoard sbrk
    refuses 1 'by sbrk; start it with mallocdebug' heap "$pid"
}

@test "a program of musl's is not sent to mallocdebug, which refuses it, and as a child lets it run" {
    need_attach
    command -v musl-gcc || skip 'it needs musl-gcc'
    musl-gcc -I"$TESTS_DIR/.." -o lean "$TESTS_DIR/workloads/leaky.c"
    start ./lean 60
    refuses 1 'its C library is musl[^;]*; link it dynamically with glibc' heap "$pid"
    refuses 1 'keeps no log[^;]*; link it dynamically with glibc' mallochistory "$pid"
    refuses 1 'lean uses musl' mallocdebug -- ./lean 0
    run -0 mallocdebug -- sh -c './lean 0'
    [[ $output =~ ^ready\ [0-9]+$ ]]
}

@test "a process that is still loading its libraries is said to be so, with or without libc yet" {
    need_attach
    mkfifo slow.so
    for libraries in ./slow.so libc.so.6:./slow.so; do
        start sh -c "echo ready \$\$; LD_PRELOAD=$libraries exec leaky 60"
        eventually grep -q wait_for_partner "/proc/$pid/wchan"
        refuses 2 'is still loading its libraries' leaks "$pid"
    done
}

@test "threads that never leave malloc alone give neither damage nor leaks" {
    need_attach
    start hoard churn 3
    for _ in {1..15}; do leaks_are 0 0 "$pid"; done
}

@test "no call sees EINTR, a transfer is not cut short, and a stopped process stays so" {
    need_attach
    start stuck eintr 60
    heap "$pid" >/dev/null
    kill "$job"
    wait "$job"
    grep -Eq '^eintr/early( [a-z_]+=0/0)+$' "$log"

    start hoard blocked
    eventually sleeps_in "$pid" 'pipe_write'
    sleeps=$(grep ^voluntary "/proc/$pid/status")
    heap "$pid" | grep -q 'nodes malloced'
    [ "$(grep ^voluntary "/proc/$pid/status")" = "$sleeps" ]
    sleeps_in "$pid" 'pipe_write'

    start leaky 60
    kill -STOP "$pid"
    eventually state_is "$pid" T
    leaks_are 17 8328 "$pid"
    eventually state_is "$pid" T
}

@test "the target goes on if we are stopped or killed in the pause" {
    need_attach
    start hoard list 5000000
    for signal in STOP KILL; do
        # Until the signal has come in the pause, which is short.
        until
            background heap "$pid" >/dev/null
            until state_is "$pid" t || has_ended "$job"; do :; done
            kill -$signal "$job" && state_is "$pid" t
        do kill -KILL "$job" || true; done 2>/dev/null
        eventually state_is "$pid" S
        eventually grep -q '^TracerPid:.0' "/proc/$pid/status"
    done
}

@test "a held lock or a dead mount hangs neither of us" {
    need_fuse
    start stuck mmap-lock 19
    refuses 1 'mmap lock is held' timeout 10 heap "$pid"
    refuses 2 'mmap lock is held' timeout 10 leaks "$pid"
    refuses 1 'mmap lock is held' timeout 10 mallochistory "$pid"
    start stuck fuse-read 19
    timeout 10 heap "$pid" | grep -q 'nodes malloced'
    run ! grep -q '^State:.D' /proc/"$pid"/task/*/status
}

@test "an ordinary user can scan their own, also when its main thread has gone, but not what is traced" {
    has_no_yama || skip 'Yama is on'
    start "${as_user[@]}" stuck zombie-leader 19
    "${as_user[@]}" heap --json "$pid" | holds '.blocks > 0'
    start "${as_user[@]}" strace -o /dev/null leaky 60
    started+=("$pid")
    refuses 1 'already traced by [0-9]+ \(strace\)' "${as_user[@]}" heap "$pid"
}
