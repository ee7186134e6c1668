#!/usr/bin/env bats
# mallocdebug and mallochistory.
# shellcheck source=tests/heap.bash
source "$BATS_TEST_DIRNAME/../heap.bash"

# usage: catches STATUS PATTERN ARG...: the pattern is of the report, as one line.
catches() {
    ulimit -c 0
    run "-$1" mallocdebug "${@:3}"
    [[ $(tr -s ' \n' ' ' <<<"$output") =~ $2 && $output != *survived* ]]
}

@test "every function of the family works, and is logged" {
    for mode in --history=0 --scribble --guard --guard=before; do
        [ "$(mallocdebug $mode -- misuse family)" = survived ]
    done
    leaks_are 8 11111111 -atExit -- misuse family
    [ "$(grep -c '^ *lose_one_of_each  (in misuse)' <<<"$output")" -eq 8 ]
}

@test "the command keeps its streams and its status, and forks amid threads" {
    run -7 mallocdebug -- sh -c 'cat; exit 7' <<<passed
    [ "$output" = passed ]
    [ "$(mallocdebug -- misuse forks)" = survived ]
    [ "$(mallocdebug --guard --record recording -- misuse forks)" = survived ]
}

@test "a switched stack, and libc's own free through ctypes, do no harm" {
    [ "$(mallocdebug -- misuse switched)" = survived ]
    mallocdebug -- /usr/bin/python3 -c 'from ctypes import *; libc = CDLL("libc.so.6")
libc.strdup.restype = libc.malloc.restype = c_void_p
libc.free(c_void_p(libc.strdup(b"text"))); CDLL(None).free(c_void_p(libc.malloc(9)))'
}

@test "nor do glibc's second names for malloc, and jemalloc's own functions" {
    gcc -w -xc - -o second <<'END'
void *malloc(long), *__libc_malloc(long), *__libc_realloc(void *, long);
int main(void) { __libc_free(__libc_realloc(malloc(9), 99)); free(__libc_malloc(9)); }
END
    mallocdebug -- ./second
    gcc -w -xc - -xnone "$(jemalloc)" -o extended <<'END'
char *malloc(long), *rallocx(void *, long, int);
int main(void) {
    char *text = malloc(2);
    *text = 'a';
    text = rallocx(text, 5000, 0x40 | 8);
    if (*text != 'a' || text[4999] || (long)text % 256 || sallocx(text, 0) < 5000 || xallocx(text, 1L << 30, 0L, 0) > 9000) return 1;
    dallocx(text, 0);
}
END
    mallocdebug -- ./extended
}

@test "an approximate peak and a block without a guard page are said to be so" {
    [ -z "$(mallocdebug --summary -- hoard pairs 10 1 2>&1 >/dev/null)" ]
    mallocdebug --summary -- hoard pairs 10 2 2>&1 | grep -q 'the peak may be short'
    mallocdebug --guard -- /usr/bin/python3 -c 'import ctypes; ctypes.CDLL(None).aligned_alloc(1 << 20, 9)' 2>&1 |
        grep -q 'aligned to more than a page, go unguarded'
}

@test "a signal to end is passed on, and a log that was never read gives no counts" {
    for option in --history=1 --summary; do
        start_logged $option -- leaky 60
        kill "$job"
        status=0
        wait "$job" || status=$?
        [ $status -eq 143 ]
        has_ended "$pid"
    done
    [ "$(mallocdebug --json -- env -i true 2>/dev/null | jq '.total_blocks > 0')" != false ]
}

@test "a child has a log of its own, after a fork and after an exec" {
    # shellcheck disable=SC2016
    start_logged -- bash -c '(echo "ready $BASHPID"; read -rt 60 <> <(:)); :'
    mallochistory --json "$pid" | holds '.blocks > 100 and any(.stacks[].stack[]; .function == "main")'
    start_logged -- sh -c 'leaky 60; :'
    leaks_are 17 8200 "$pid"
}

@test "a library that has been unloaded keeps its names, though another took its place" {
    for name in first other; do
        echo "void *malloc(unsigned long); __attribute__((noipa)) static void *in_$name(int n) { volatile char a[n]; a[0] = 0; return (char *)malloc(n) + a[0]; }
            void *work(void) { void *volatile block = in_$name(${#name} + '${name:0:1}'); return block; }" |
            gcc -xc - -O2 -shared -fPIC -o $name.so
    done
    start_logged -- misuse plugins ./first.so ./other.so ./first.so
    mallochistory --folded "$pid" >out
    grep -q "^_start;.*;main;mode_plugins;work;in_first $((80 * 107))$" out
    grep -q "^_start;.*;main;mode_plugins;work;in_other $((40 * 116))$" out
}

@test "a static, setuid or self-allocating program is refused" {
    refuses 1 'stacks-static is statically linked' mallocdebug -- stacks-static
    refuses 2 'statically linked' leaks -atExit -- stacks-static
    printf '#! %s\n' "$(command -v stacks-static)" >script && chmod +x script
    refuses 1 'stacks-static is statically linked' mallocdebug -- ./script
    cp "$(command -v leaky)" mighty && chmod u+s mighty
    refuses 1 'mighty is setuid' mallocdebug -- ./mighty 0
    echo 'void *malloc(unsigned long n) { return 0; } int main(void) { return 0; }' | gcc -xc - -o own
    refuses 1 'a malloc of its own' mallocdebug -- ./own
    refuses 2 "no side 'above'" mallocdebug --guard=above -- true
    refuses 2 'give -- COMMAND' mallocdebug 1
}

# usage: runs_unharmed PROGRAM CAUSE: it prints LD_PRELOAD, however it is started and by whichever tool.
runs_unharmed() {
    printf '#!%s\n' "$PWD/$1" >script && chmod +x script
    cat >starts.py <<END
import os
def forked(start): os.waitpid(os.fork() or start(), 0)
forked(lambda: os.execv("./$1", ["$1"]))
forked(lambda: os.execv("./script", ["script"]))
forked(lambda: os.execve(os.open("$1", os.O_RDONLY), ["$1"], os.environ))
os.waitpid(os.posix_spawnp("$1", ["$1"], os.environ), 0)
os.system("$1")
END
    export PATH=$PATH:$PWD
    run -0 mallocdebug -- /usr/bin/python3 starts.py
    [ "$output" = "$(yes none | head -5)" ]
    probe -o answer --source preload --calls main -- sh -c '/usr/bin/python3 starts.py >said 2>&1; detours-instrumented 1'
    [ "$(cat said)" = "$(yes none | head -5)" ]
    run leaks -atExit -- sh -c "./$1; :"
    [[ $output == *"/$1) was not scanned: it $2"* && $output != *ld.so* ]]
    refuses 1 "$1 $2" probe --source preload --calls main -- "./$1"
}

# usage: build_teller OUTPUT COMPILER...
build_teller() {
    "${@:2}" -w -o "$1" -xc - <<'END'
char *getenv(const char *);
int main(void) { puts(getenv("LD_PRELOAD") ?: "none"); return fflush(0); }
END
}

@test "a 32-bit descendant runs as it would have without us, and is named" {
    [ -e /lib32/libc.so.6 ] || skip 'it needs a 32-bit glibc'
    build_teller teller.o gcc -m32 -fno-pie -c
    gcc -w -m32 -no-pie -nostdlib -o narrow32 teller.o /lib32/libc.so.6 -xc - <<<'void _start(void) { exit(main()); }'
    ./narrow32 || skip 'the kernel runs no 32-bit programs'
    runs_unharmed narrow32 'is a 32-bit program'
}

@test "so does one with an older glibc of its own, which keeps the other preloaded libraries" {
    root=$("$TESTS_DIR/glibc" bullseye 2.31) || skip 'glibc 2.31 cannot be had'
    lib=$(dirname "$(find "$root/" -name libc.so.6)")
    loader=$(echo "$lib"/ld-linux*)
    build_teller old gcc --sysroot="$root" -B"$root/usr/lib/$(gcc -dumpmachine)" -L"$lib" -Wl,-rpath,"$lib",-I,"$loader"
    runs_unharmed old 'uses musl, or a glibc before 2.35'
    [ "$(mallocdebug -- env "$loader" ./old)" = none ]
    gcc -shared -nostdlib -o other.so -xc /dev/null
    # shellcheck disable=SC2016
    run -0 mallocdebug -- sh -c 'ours=$LD_PRELOAD; for LD_PRELOAD in "$ours:$0" "$0 $ours" "$0:$ours:$ours:$0"; do ./old; done' ./other.so
    [ "$output" = $'./other.so\n./other.so\n./other.so:./other.so' ]
}

@test "a descendant of musl's runs under probe too, and passes the library on" {
    command -v musl-gcc || skip 'it needs musl-gcc'
    musl-gcc -w -o lean -xc - <<<'int main(int argc, char **argv) { return execvp(argv[1], argv + 1); }'
    probe --json -o answer --source preload --calls fibonacci -- sh -c './lean detours-instrumented 1'
    holds '.critical_path == ["fibonacci"]' <answer
    leaks_are 17 8200 -atExit -- sh -c 'exec ./lean leaky 0'
}

@test "a descendant that cannot reach the library gets no warning" {
    mkdir -p copy/bin
    cp "$(command -v mallocdebug)" copy/bin
    cp -r "$(dirname "$(command -v mallocdebug)")/../lib" copy
    run -0 copy/bin/mallocdebug -- sh -c 'rm -r copy/lib; /bin/echo quiet'
    [ "$output" = quiet ]
}

@test "it works from a prefix with a blank in it" {
    mkdir -p 'my tools/bin'
    cp "$(command -v leaks)" 'my tools/bin'
    refuses 2 'cannot find .*libauscult-malloc.so' 'my tools/bin/leaks' -atExit -- true
    cp -r "$(dirname "$(command -v leaks)")/../lib" 'my tools'
    run -1 'my tools/bin/leaks' -atExit -- leaky 0
}

@test "guard words and bad frees are reported with their stacks" {
    catches 134 'overrun at .* discard .* 0 bytes after a block of 21 bytes .* allocated by malloc .* make ' -- misuse write 21
    catches 134 'underrun at .* 3 bytes before a block of 21' -- misuse write -3
    catches 134 'double free at .* discard .* a freed block of 21 .* make .* and freed by free .* discard ' -- misuse twice
    catches 134 'invalid free at .* 8 bytes into a block of 21' -- misuse inside
    catches 134 'invalid free at .* No block is known' -- misuse wild
    catches 134 'double free' -- sh -c "LD_PRELOAD=\$LD_PRELOAD:$(jemalloc) exec misuse twice"
    [ "$(mallocdebug --scribble -- misuse scribbled | head -1)" = 'aa 0 55' ]
}

@test "a double free is caught at once, though blocks of that size were allocated in between" {
    gcc -w -g -xc - -o stale <<'END'
void *malloc(long), free(void *);
static void second_free(void *block) { free(block); }
int main(int argc, char **argv) {
    long size = atoi(argv[1]);
    void *old = malloc(size);
    free(old);
    for (int i = 0; i < 15; i++) free(malloc(size));
    malloc(size);
    second_free(old);
}
END
    for size in 1 77 32000; do
        catches 134 "double free at .* second_free .* a freed block of $size " -- ./stale $size
    done
    catches 134 'double free at .* second_free' -- sh -c "LD_PRELOAD=\$LD_PRELOAD:$(jemalloc) exec ./stale 77"
}

@test "freed blocks that are held back hide no leak, are not in use, and do not pile up" {
    gcc -w -pthread -xc - -o holds <<'END'
#include <malloc.h>
#include <pthread.h>
static void *churn(void *unused) { for (int i = 0; i < 20; i++) free(malloc(1000)); }
static void *lose(void *unused) { void **holder = malloc(200); holder[9] = malloc(123); free(holder); return 0; }
static void run(void *(*work)(void *)) { pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }
int main(int argc, char **argv) {
    for (int i = 0; i < 500; i++) run(churn);
    if (mallinfo2().uordblks > 400000) abort();
    run(lose);
}
END
    leaks_are 1 123 -atExit -- ./holds
    leaks_are 1 123 -atExit -- env MALLOC_MMAP_THRESHOLD_=0 MALLOC_TOP_PAD_=0 ./holds
    start_logged -- hoard peak
    heap --json "$pid" | holds '([.arenas[].blocks] | add) - .blocks | . >= 0 and . <= 1'
}

@test "a double free at an address that was reused names the earlier block's free too" {
    gcc -w -g -xc - -o reuses <<'END'
void *malloc(long), free(void *);
static void first_owner(void *block) { free(block); }
int main(void) { void *old = malloc(77777), *new; first_owner(old); new = malloc(77777); free(old); free(new); }
END
    catches 134 'double free .* second of an earlier block .* first_owner' -- ./reuses
}

@test "guard words are checked on request" {
    start_logged -- misuse linger 20
    heap --check "$pid" | grep -q '^Guards: *0 blocks'
    start_logged -- misuse linger 30
    run -1 heap --check "$pid"
    [[ $output == *OVERRUN*'21 bytes'*mode_linger* ]]
    run -2 leaks --json "$pid"
    holds '.damaged | length == 1' <<<"$output"
}

@test "--guard stops the bad access itself" {
    catches 139 'overrun at .* thread [0-9]+ read_byte .* mode_read .* main .* 11 bytes after a block of 21 .* make ' --guard -- misuse read 32
    catches 139 'underrun at .* write_byte .* 1 byte before' --guard=before -- misuse write -1
    catches 139 'use after free at .* read_byte .* 5 bytes into a freed block .* make .* and freed .* discard ' --guard -- misuse stale
    catches 134 'overrun .* as the block was freed .* 10 bytes after' --guard -- misuse write 31
    catches 139 '^handled .*overrun at' --guard -- misuse handled
    echo '#include <signal.h>
#include <stdlib.h>
int main(void) { signal(SIGSEGV, exit); return ((volatile char *)malloc(16))[16]; }' | gcc -std=c99 -xc - -o strict
    catches 139 'overrun at' --guard -- ./strict
    [ "$(mallocdebug --guard -- misuse write 20)" = survived ]
}

@test "under gdb it stops there" {
    need_attach
    printf '%s\n' backtrace continue | mallocdebug --guard --gdb -- misuse stale >out 2>&1
    grep -q 'received signal SIGSEGV' out
    grep -Eq '#0 .*read_byte' out
    grep -q 'mallocdebug: use after free' out
}

@test "near the limit on mappings it says so, and goes on" {
    limit=$(cat /proc/sys/vm/max_map_count)
    [ "$limit" -le 300000 ] || skip 'the limit is too far away'
    run -0 mallocdebug --guard -- misuse many "$limit"
    [ ${#lines[@]} -eq 2 ]
    [[ $output == *'max_map_count, is near, so blocks go unguarded'*survived ]]
}

@test "the command outlives us, and still says what went wrong" {
    start_logged --record recording -- sh -c 'echo "ready $$"; until [ -e go ]; do sleep 0.02; done; ulimit -c 0; exec misuse twice 2>err'
    kill -KILL "$job"
    eventually has_ended "$job"
    touch go
    eventually grep -qs 'a free of what is no live block' err
}

@test "mallochistory has an address's past, the live blocks, the tree and the peak" {
    start_logged -- hoard peak
    mallochistory --json "$pid" "$(printf %x $(($(said reused) + 71)))" | holds '.live and (.events[-3:] |
        map([.event, .call, .size, any(.stack[]; .function == "first_owner")]) ==
        [["alloc", "malloc", 72, true], ["free", "free", 72, true], ["alloc", "realloc", 72, false]])'
    mallochistory "$pid" "$(said reused)" | grep -q '^FREE .*\[size=72\]: by free in thread'
    [ "$(mallochistory -allBySize "$pid" | sed -n 6p)" = '1 block, 50000 bytes in use' ]
    [ "$(mallochistory -allByCount "$pid" | sed -n 6p)" = '1000 blocks, 10000 bytes in use' ]
    [ "$(mallochistory -highWaterMark "$pid" | grep -c ' bytes at the peak$')" -eq 1 ]
    mallochistory -highWaterMark -callTree "$pid" | grep -Eq '^ +3000000 +30 +for_a_while '
    mallochistory --invert --charge filled "$pid" | grep -Eq '^ +60072 +1002   mode_peak '
    mallochistory --json "$pid" | holds '[.blocks, .bytes, .peak_bytes, .total_blocks] == [1002, 60072, 3000000, 1049]'
    heap "$pid" | grep -Eq '^ +1001 .* filled \(hoard.c:[0-9]+\)$'
    start leaky 60
    refuses 1 'keeps no log.*start it with mallocdebug' mallochistory "$pid"
    refuses 1 'keeps no log' mallochistory "$pid" 10
}

@test "blocks that overlap but start far apart are in order, also within a tick of the clock" {
    start_logged -- hoard overlap
    mallochistory --json "$pid" "$(said shared)" | holds '.events[-300:] | map([.event, .size]) ==
        [range(75) | ["alloc", 3145728], ["free", 3145728], ["alloc", 50000], ["free", 50000]]'
}

@test "a history that is full drops its oldest events, says so, and keeps the live blocks' stacks" {
    start_logged --history 0 -- leaky 60 100000
    run -1 leaks --json "$pid"
    mallochistory --json "$pid" "$(jq -r '.groups[0].leaks[0][0].address' <<<"$output")" |
        holds '.dropped_events > 190000 and .events[-1].stack[1].function == "leak_singles"'
}

@test "a recording replays as the run ended, without the program" {
    cp "$(command -v leaky)" .
    mallocdebug --record recording --json -- sh -c 'exec ./leaky 0 5000 >/dev/null' >live
    rm leaky
    mallocdebug --replay recording --json | cmp live -
    holds '.total_blocks >= 5020 and any(.stacks[]; .bytes == 7000 and .stack[1].function == "leak_singles")' <live
    mallochistory --replay "$TESTS_DIR/fixtures/mallocdebug-v1.recording" -callTree | grep -Eq '^ +7000 +10 +leak_singles '
    mallocdebug --record - -- leaky 0 | mallochistory --replay - --json | holds '.bytes > 8200'
    refuses 1 'replay it with mallocdebug' fsusage --replay recording
    refuses 1 'replay it with fsusage' mallochistory --replay "$TESTS_DIR/fixtures/fsusage-v1.recording"
}
