#!/usr/bin/env bats
# Where sample's names come from.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

# Makes `bare` and `symbols/bare.debug` of hotspots.
split_program() {
    mkdir symbols
    objcopy --only-keep-debug "$(command -v hotspots)" symbols/bare.debug
    strip -o bare "$(command -v hotspots)"
}

is_named() {
    sample "$@" "$pid" 0.1 --format folded | grep -q ';main;hot_sixty '
}

is_unnamed() {
    sample "$pid" 0.1 --format folded >unnamed
    grep -qF '???@bare' unnamed && ! grep -q hot_ unnamed
}

@test "a debuglink leads to names, but only to those of the same build" {
    need_sampling
    split_program
    objcopy --add-gnu-debuglink=symbols/bare.debug bare
    start ./bare 60
    objcopy --only-keep-debug "$(command -v stacks)" bare.debug
    is_unnamed
    cp symbols/bare.debug .
    is_named
}

@test "MiniDebugInfo gives names" {
    need_sampling
    split_program
    strip --strip-debug -o mini symbols/bare.debug
    xz mini
    objcopy --add-section .gnu_debugdata=mini.xz bare
    start ./bare 60
    is_named
}

@test "debuginfod is asked only with --debuginfod" {
    need_sampling
    split_program
    folder=server/buildid/$(readelf -n bare | sed -n 's/.*Build ID: //p')
    mkdir -p "$folder"
    cp symbols/bare.debug "$folder/debuginfo"
    export DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache
    export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0
    start ./bare 60
    is_unnamed
    [ ! -e cache ]
    is_named --debuginfod
    is_named --symbols symbols
}

@test "a program in a chroot has its own names, not those of ours at that path" {
    need_root
    mkdir -p "jail$PWD"
    cp "$(command -v stacks-static)" "jail$PWD/program"
    cp "$(command -v hotspots)" program
    start chroot jail "$PWD/program"
    sample "$pid" 0.1 --format folded | grep -q ';thread_main;spin_on_clock'
}

@test "--symbolicate names a saved report, however it came back" {
    need_sampling
    split_program
    start ./bare 60
    sample "$pid" 0.2 -file report
    sample --symbolicate report >same 2>err
    cmp report same
    grep -q 'frames stay unnamed' err
    sample --symbols symbols --symbolicate report >named
    grep -Eq ' [0-9]+ hot_sixty  \(in bare\)$' named
    [ "$(grep -c '???  (in bare)' named)" -eq 0 ]
    [ "$(wc -l <named)" -eq "$(wc -l <report)" ]
    for change in 's/$/\r/' 's/^/    /' 's/^/> > /; s/ *$//' 's/$/  /' '1s/^/\xef\xbb\xbf/' \
        $'1i Here it is:\\n```text\n$a ```\\nThanks' $'1i Hello,\n$a \\\\nRegards'; do
        sed "$change" report | sample --symbols symbols/bare.debug --symbolicate - 2>/dev/null | cmp - named
    done
    head -20 report >part
    refuses 1 'lacks its Binary Images' sample --symbolicate part
    refuses 1 'no text report' sample --symbolicate bare
    refuses 1 'no text report' sample --symbolicate /dev/zero
}

build_cpp() {
    cat >program.cc <<'END'
#include <cstdio>
#include <map>
#include <string>
#include <unistd.h>
static inline __attribute__((always_inline)) void nap() { for (;;) pause(); }
template <class T> struct Box { __attribute__((noinline)) static void wait(int) { nap(); } };
int main() { printf("ready %d\n", getpid()); fflush(stdout); Box<std::map<std::string, std::string>>::wait(getpid()); }
END
    g++ -g -O1 -o program program.cc
}

# Both tools find as many frames in each thread, each in the same module.
agrees_with_eu_stack() {
    sample --once --json --no-kernel --native "$pid" |
        jq -r '.stacks[] | .tid as $tid | .frames | map(select(.inlined or .runtime | not)) | reverse | to_entries[] |
            "\($tid) \(.key) \(.value.module // "" | sub(".*/"; ""))"' | sort >ours
    eu-stack -m -n 0 -p "$pid" | awk '/^TID/ { tid = $2 + 0 } /^#/ { name = $NF; sub(".*/", "", name); print tid, substr($1, 2), name }' | sort >theirs
    [ -s ours ] && diff ours theirs
}

@test "C++ is demangled and shortened, with inlined functions, and agrees with eu-stack" {
    need_sampling
    build_cpp
    start ./program
    eventually sleeps_in "$pid" pause
    sample --once "$pid" >out
    grep -Eq ' Box<\.\.\.>::wait\(int\)  \(in program\)  program\.cc:6$' out
    grep -Eq ' nap(\(\))?  \(in program\)  program\.cc:5  \[inlined\]$' out
    sample --once --long-names "$pid" | grep -q 'Box<std::map<std::.*basic_string'
    eventually agrees_with_eu_stack
}

@test "a blocked python agrees with eu-stack" {
    need_sampling
    start /usr/bin/python3 -c 'import os, threading, time
threading.Thread(target=time.sleep, args=(60,)).start()
print("ready", os.getpid(), flush=True)
time.sleep(60)'
    eventually agrees_with_eu_stack
}

@test "WebAssembly is named by node's perf map, and without one the report says how" {
    need_sampling
    script=$BATS_TEST_DIRNAME/../workloads/runtimes/wasm.js
    start node "$script" 60000
    sample "$pid" 0.2 | grep -q 'for WebAssembly, start node with'
    kill "$pid"
    start node --perf-basic-prof "$script" 60000
    sample "$pid" 0.3 --format folded >out
    rm "/tmp/perf-$pid.map"
    grep -q ';<anonymous> (wasm.js:11);.*wasm-function.0.' out
}

@test "a small file that claims to be huge is passed over, under a memory cap" {
    cc -gz -g -O1 -o program -xc - <<<'int pause(void); int main(void) { return pause(); }'
    python3 - <<'END'
import re, struct, subprocess
sections = subprocess.check_output(["readelf", "-SW", "program"], text=True)
image = bytearray(open("program", "rb").read())
def header(name):
    return struct.unpack_from("<Q", image, 0x28)[0] + 64 * int(re.search(rf"\[ *(\d+)\] {name} ", sections)[1])
packed = bytearray(image)
struct.pack_into("<Q", packed, struct.unpack_from("<Q", image, header(".debug_info") + 24)[0] + 8, 1 << 40)
open("packed", "wb").write(packed)
struct.pack_into("<Q", image, header(".symtab") + 32, 24 << 28)
with open("sparse", "wb") as file:
    file.write(image)
    file.truncate(8 << 30)
END
    chmod +x packed sparse
    for program in packed sparse; do
        background ./$program
        eventually sleeps_in "$job" pause
        ASAN_OPTIONS=$ASAN_OPTIONS:max_allocation_size_mb=256 /usr/bin/time -f %M -o peak sample --once "$job" >out
        grep -q ' pause  (in libc' out
        [ "$(cat peak)" -lt 262144 ]
    done
}

@test "python's functions are named through its perf trampoline" {
    need_sampling
    for python in python3 python3.12 python3.13 python3.14 ''; do
        ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null || break
    done
    [ -n "$python" ] || skip 'it needs python 3.12 or later'
    start "$python" -X perf -c 'import os
def inner():
    while True: pass
def outer(): inner()
print("ready", os.getpid(), flush=True)
outer()'
    sample "$pid" 0.2 --format folded --native >out
    rm "/tmp/perf-$pid.map"
    grep -q 'Py_BytesMain;.*;py::outer:.*;py::inner:' out
}
