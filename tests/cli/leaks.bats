#!/usr/bin/env bats
# shellcheck source=tests/heap.bash
source "$BATS_TEST_DIRNAME/../heap.bash"

@test "the known leaks are found, each under its root, with and without a log" {
    need_attach
    start leaky 60 1000
    leaks_are 17 8328 --content "$pid"
    [[ $output == *'10 ROOT LEAKS'*'1111111111111111 1111'*'5 leaks, 1000 bytes: 1 ROOT LEAK'*'1 ROOT CYCLE'* ]]

    start_logged -- leaky 60 1000
    leaks_are 17 8200 "$pid"
    run -1 leaks --json --all "$pid"
    holds '.groups | map([.roots, .blocks, .bytes, .cycle, .stack[1].function]) ==
        [[10, 10, 7000, false, "leak_singles"], [1, 5, 1000, false, "leak_list"], [1, 2, 200, true, "leak_cycle"]] and
        (.[1].leaks[0] | .[1:] | map(.held_by)) == (.[1].leaks[0] | .[:-1] | map(.address))' <<<"$output"
}

@test "registers, stacks and every kind of memory keep a block alive, but an ended thread does not" {
    need_attach
    for prefix in env 'mallocdebug --' 'mallocdebug --guard --'; do
        # shellcheck disable=SC2086
        start $prefix hoard places
        started+=("$pid")
        leaks_are 1 40 --content "$pid"
        [[ $output == *'string  "lost by a thread\x1b[31m that has ended"'* ]]
    done
}

@test "what blocks hold is shown only on request" {
    need_attach
    start hoard places
    for options in --all -noContent '--content -noContent'; do
        # shellcheck disable=SC2086
        leaks_are 1 40 $options "$pid"
        [[ $output != *'lost by'* ]]
    done
    leaks --json "$pid" | holds '.groups[0].leaks[0][0] | has("contents") and .contents == null'
    leaks --json --content "$pid" | holds '.groups[0].leaks[0][0].contents | test("^lost by")'
    leaks --help | grep -q -- --noContent
}

@test "a pointer may be tagged, just past the end, not aligned, or kept by the kernel" {
    need_attach
    for prefix in env 'mallocdebug --' 'mallocdebug --guard --'; do
        # shellcheck disable=SC2086
        start $prefix hoard disguised
        started+=("$pid")
        leaks_are 0 0 "$pid"
    done
    leaks --json -traceTree "$(said polled)" "$pid" | holds '.steps[0] | .at == null and (.root | test("epoll descriptor"))'
}

@test "a pointer in freed memory hides no leak, over either allocator" {
    for allocator in '' "$(jemalloc)"; do
        start_logged -- sh -c "LD_PRELOAD=\$LD_PRELOAD:$allocator exec hoard forgotten"
        leaks_are 3 300 "$pid"
    done
}

@test "mallocdebug's own pid stands for its command, from the moment that the shell has it" {
    start_logged -- leaky 60
    leaks_are 17 8200 "$job"
    for tool in heap mallochistory; do
        $tool --json "$job" | holds '.bytes > 8200 and (.name // .target | test("leaky"))'
    done
    background mallocdebug -- sleep 60
    heap --json "$job" >report
    started+=("$(jq .pid report)")
    holds '.name == "sleep" and .logged' <report
    start_logged -- sh -c 'leaky 60; :'
    leaks -o report "$job"
    grep -q "^Note: .*only mallocdebug's command, [0-9]* (sh); it has 1 child, such as $pid (leaky)" report
    for tool in heap leaks; do
        $tool --json "$job" | holds 'any(.notes[]; contains("it has 1 child"))'
    done
    start_logged -- env -i "$(command -v leaky)" 60
    leaks_are 17 8328 "$job"
}

@test "-traceTree shows who keeps a block alive" {
    need_attach
    start hoard list 1000
    leaks -traceTree "$(printf %x $(($(said last) + 9)))" "$pid" >out
    grep -q "^$(said last)  24 bytes .* is reachable" out
    grep -Eq '<- 9[0-9][0-9] more blocks' out
    grep -q 'in the variable slots + 0 (in hoard)$' out
    start hoard places
    leaks --json -traceTree "$(said stacked)" "$pid" | holds '.leaked == false and (.steps[0].root | test("stack.* of thread"))'
    start leaky 60
    run -1 leaks --json "$pid"
    run -1 leaks -traceTree "$(jq -r '.groups[] | select(.cycle) | .leaks[0][0].address' <<<"$output")" "$pid"
    [[ $output == *'is LEAKED, with 1 pointer'*'[leaked]'* ]]
    refuses 2 '0x10 is in no block' leaks -traceTree 10 "$pid"
}

@test "known leaks are silenced by function, library, class or size" {
    start_logged -- leaky 60
    leaks_are 7 1200 -exclude leak_singles "$pid"
    [[ $output == *'Excluded, and not counted: 10 blocks, 7000 bytes'* ]]
    leaks_are 0 0 -exclude leaky "$pid"
    leaks_are 17 8200 -exclude leak_ "$pid"
    printf '\xef\xbb\xbf# known\r\n\r\n  leak: leak_l*  \r\nsize:700' >known
    leaks_are 2 200 --suppressions known "$pid"
    refuses 2 'cannot read absent' leaks --suppressions absent "$pid"
    build_zoo -frtti
    start ./zoo wait
    leaks_are 5 440 "$pid"
    leaks_are 0 0 -exclude zoo::Cat "$pid"
}

@test "-atExit gives a test suite its status, after the command's own output" {
    leaks_are 17 8200 -atExit -- leaky 0
    [[ ${lines[0]} == ready* ]]
    leaks_are 17 8200 -atExit -- sh -c 'exec leaky 0'
    leaks_are 0 0 -atExit -- true
    leaks_are 1 33 -atExit -- misuse regrown
    run -2 leaks -atExit -- false
    [[ $output == *'0 leaks'*'the command failed, with status 1' ]]
    refuses 2 'status 137, and could not be scanned' leaks -atExit -- sh -c 'kill -KILL $$'
    run -2 leaks -atExit -- misuse twice
    [[ $output == *'double free'* ]]
    refuses 2 'give one running process, or -atExit' leaks -- true
}

@test "-atExit scans and names the descendants, unless it is told not to" {
    printf 'all:\n\t@leaky 0\n\t@leaky 0; true\n' >Makefile
    MAKEFLAGS='' leaks_are 17 8200 -atExit -exclude make -- make
    [[ $output == *'Process:    leaky ['*'Process:    make ['*'Leaks in 2 of 4 scanned processes:'*'  leaky ['*']: 17 leaks, 8200 bytes' ]]
    for option in --all --children; do
        run -1 leaks -atExit $option --json -o report -- sh -c 'leaky 0; leaky 0; true'
        [ "$(jq -r '"\(.name) \(.leaked_bytes)"' report | xargs)" = 'leaky 8200 leaky 8200 sh 0' ]
    done
    leaks_are 0 0 -atExit --no-children -- sh -c 'leaky 0; true'
    refuses 2 'choose --children or --no-children' leaks -atExit --children --no-children -- true
}

@test "-atExit says which descendants it could not scan, and scans those that run on" {
    printf '#!/no/such/interpreter\n' >broken && chmod +x broken
    run -0 leaks -atExit --json -o report -- sh -c 'sh -c "kill -KILL \$\$"; ./broken; true'
    holds '.name == "sh" and (.notes | map(select(test("not scanned"))) | length == 1 and
        (.[0] | test("signal 9")))' <report
    need_attach
    status=0
    leaks -atExit -o report -- sh -c 'leaky 60 >ready & until [ -s ready ]; do :; done' 3>&- || status=$?
    started+=("$(sed 's/ready //' ready)")
    [ $status -eq 1 ]
    grep -q '^  leaky .*: 17 leaks, 8200 bytes so far; it runs on$' report
}

# usage: misses PATTERN COMMAND...: the run fails for a descendant, of which a note says that.
misses() {
    run -2 leaks -atExit --json -o report -- "${@:2}"
    tail -1 report | holds "any(.notes[]; test(\"$1\"))"
}

@test "a descendant that cannot be scanned fails the run, and its program and the cause are named" {
    echo 'int main(void) { return 0; }' | gcc -xc - -static -o alone
    lost='/leaky. was not scanned: its environment had lost our library; pass LD_PRELOAD'
    misses "$lost" sh -c "env -i $(command -v leaky) 0; true"
    [[ $output == *'leaks: leaky was not scanned, so its leaks are unknown'* ]]
    misses '/alone. was not scanned: it is statically linked' sh -c './alone; true'
    misses 'signal 11 ended it' sh -c 'ulimit -c 0; sh -c "kill -SEGV \$\$"; true'
    refuses 2 'alone. was not scanned: it is statically' leaks -atExit -- env ./alone
    gcc -w -xc - -o starts <<'END'
extern char **environ;
int main(int argc, char **argv) {
    char *none[] = {0}, *words[] = {"leaky", "0", 0};
    int pid;
    switch (*argv[1]) {
    case 'p': posix_spawnp(&pid, "leaky", 0L, 0L, words, none); break;
    case 'l': if (!vfork()) execle(argv[2], "leaky", "0", 0L, none); break;
    case 'f': if (!fork()) fexecve(open(argv[2], 0), words, none); break;
    case 'k': if (!fork()) execlp("leaky", "leaky", "0", 0L); break;
    case 's': environ = none; system("true");
    }
    wait(0L);
    return 0;
}
END
    for way in posix_spawn list fexecve; do
        misses "$lost" ./starts $way "$(command -v leaky)"
    done
    misses '/bin/sh. was not scanned: its environment' ./starts system
    run -1 leaks -atExit -- ./starts kept

    run -0 leaks -atExit --exclude alone -- sh -c './alone; true'
    run -1 leaks -atExit -- sh -c './alone; leaky 0; true'
}

@test "children that are killed on purpose, and setuid helpers, do not fail the run" {
    run -0 leaks -atExit --exclude sleep -- sh -c 'yes | head -1; tail -f /dev/null & kill $!; sleep 9 & kill $!; wait; true'
    need_root
    has_no_yama || skip 'Yama is on'
    findmnt -no OPTIONS -T . | grep -qv nosuid || skip 'setuid is off here'
    install -m 4755 /bin/true helper
    run -0 "${as_user[@]}" leaks -atExit -- sh -c './helper; true'
    [[ $output == *'/helper) was not scanned: it is setuid'* ]]
}

@test "the manual's example for make leaves out the compiler and the linker, and says so" {
    sed -n '/^printf .* >tools$/,/make check$/{s/\\e/\\/; s/\\-/-/g; p}' "$TESTS_DIR/../man/leaks.1" >example
    printf 'check: program\n\t./program\nprogram: program.c\n\tgcc -w program.c -o program\n' >Makefile
    echo 'int main(void) { return 0; }' >program.c
    MAKEFLAGS='' run -0 sh example
    grep -Eq '^  collect2 .*: none \([0-9]+ excluded\)$' <<<"$output"
    rm program
    echo 'void *malloc(long); int main(void) { for (int i = 0; i < 9; i++) malloc(50); return 0; }' >program.c
    MAKEFLAGS='' run -1 sh example
    [[ $output == *'Leaks in 1 of '*'  program ['* ]]
    cp "$(command -v leaky)" a-name-of-more-than-15-bytes
    echo 'a-name-of-more-than-15-bytes' >known
    run -0 leaks -atExit --suppressions known -- sh -c './a-name-of-more-than-15-bytes 0; true'
}

@test "the child of a fork is not blamed for what its parent's threads hold" {
    gcc -w -xc - -pthread -o forks <<'END'
void *malloc(long);
static int ends[2];
static void *hold(void) { void *volatile block = malloc(77); write(ends[1], "", 1); for (;;) pause(); }
int main(void) { long thread; pipe(ends); pthread_create(&thread, 0L, hold, 0L); read(ends[0], ends, 1); fork() ? wait(0L) : _exit(0); return 0; }
END
    run -0 leaks -atExit -- ./forks
    [[ $output == *'Leaks in 0 of 2 scanned'* ]]
}

@test "at exit, what main had is lost once it has returned, and not before" {
    gcc -xc - -o greet <<'END'
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int argc, char **argv) { char *text = strdup("hi"); argv[0] = strdup("kept"); printf("%s!\n", text); if (argc > 1) exit(0); }
END
    leaks_are 1 3 -atExit -- ./greet
    leaks_are 0 0 -atExit -- ./greet early
}

# What valgrind calls definitely or indirectly lost, as "BLOCKS BYTES".
lost_by_valgrind() {
    valgrind --log-fd=4 --run-libc-freeres=no --run-cxx-freeres=no --soname-synonyms=somalloc=nouserintercepts \
        --undef-value-errors=no "$@" 4>&1 >/dev/null | tr -d , |
        awk '/(definitely|indirectly) lost:/ { bytes += $4; blocks += $7 } END { print blocks + 0, bytes + 0 }'
}

@test "real programs behave the same, and leak no more than valgrind says" {
    git init -q . && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first
    echo 'create table t as with recursive n(i) as (values(1) union all select i + 1 from n where i < 2000)
        select i, hex(i) from n; select count(*), max(i) from t;' >script.sql
    echo 'import json, threading; t = threading.Thread(target=print, args=[json.dumps(list(range(9)))]); t.start(); t.join()' >script.py
    for command in 'sqlite3 -init script.sql :memory: .quit' 'git log --stat' '/usr/bin/python3 script.py'; do
        $command >expected 2>/dev/null
        for mode in --history=1 --scribble --guard --guard=before; do
            # shellcheck disable=SC2086
            mallocdebug $mode -- $command 2>/dev/null | cmp expected -
        done
        # shellcheck disable=SC2086
        leaks -atExit --json -o report -- $command >/dev/null || [ $? -eq 1 ]
        # shellcheck disable=SC2086
        read -r blocks bytes < <(lost_by_valgrind $command)
        holds ".blocks > 0 and .leaked_blocks <= $blocks and .leaked_bytes <= $bytes" <report
    done
}

@test "so does a threaded C++ program, over either allocator" {
    build_zoo -frtti
    ./zoo >expected
    grep -q 'bad_alloc was thrown' expected
    for allocator in '' "$(jemalloc)"; do
        # The tool itself may be built with a sanitizer, which has to come first.
        run -1 leaks -atExit --json -o report -- sh -c "LD_PRELOAD=\$LD_PRELOAD:$allocator exec ./zoo"
        [ "$output" = "$(cat expected)" ]
        holds ".leaked_blocks == 5 and .leaked_bytes == 440 and (.glibc == null) == ${allocator:+true or }false and
            (.groups[0].leaks[0][0] | .class == \"zoo::Cat<9>\" and (.caller | test(\"lose_cats\")))" <report
    done
}
