#!/usr/bin/env bats
# shellcheck source=tests/heap.bash
source "$BATS_TEST_DIRNAME/../heap.bash"

@test "the live view has its pages, a mark, a node's blocks with their bytes, and the leak scan" {
    need_attach
    open 80 24 'mallocdebug --live -- hoard grow'
    shows '^In use 49K in 1 +Peak'
    pid=$(pgrep -x -P "$(tool_pid mallocdebug)" hoard)
    started+=("$pid")
    keys m
    shows 'Nothing since the mark'
    kill -USR1 "$pid"
    shows '^ +100 +98K .*\|\| +filled'
    shows ' grow_once \(hoard'
    keys Tab
    shows '^ +1K +100 '
    keys Tab
    shows '^ +1 +33B .* string'
    keys Tab
    shows 'top-down, new since the mark'
    shows '98K +101 .* grow_once'
    keys Tab
    shows 'bottom-up'
    keys Down b
    shows '^100 blocks +filled'
    keys Enter
    shows '  11 11 11 11 11 11 11 11  11 '
    back_to '^100 blocks'
    back_to bottom-up
    keys Tab
    shows '^101 blocks, 100033 bytes, 100'
    keys m L
    shows ': 0 leaks for 0 total'
    kill "$pid"
    shows 'ended with 143'
}

@test "it ends with its command, and a recording is browsed" {
    open 160 50 'mallocdebug --live --record recording -- leaky 0'
    shows 'ended with 0'
    shows 'ALLOCATED BY'
    close_screen
    eventually open 160 50 'mallocdebug --live --replay recording'
    shows 'replayed +done'
    keys w w Tab Tab Tab
    shows 'allocated in all, top-down'
    shows '7K +10 .* leak_singles +leaky +leaky\.c'
    keys b
    shows 'a recording has the counts'
    keys q
    shows 'ended with 0'
}

@test "ptop opens the heap of a process that was not prepared" {
    need_attach
    start leaky 60
    open 80 24 "ptop -p $pid"
    shows "^ *$pid .*leaky"
    keys m
    shows '^22 blocks, .* paused for'
    shows 'of anonymous memory is not'
    keys Tab
    shows '^ +712 +10 '
    keys Enter
    shows '^10 blocks'
    back_to 'SIZE +BLOCKS'
    keys L
    shows ': 17 leaks for'
    shows '712 bytes  non-object$'
}

@test "a view whose scan has failed ends with the failure status, and leaks shows how to scroll" {
    need_attach
    start leaky 60 1000
    open 80 24 "leaks --live $pid; echo status \$?; sleep 60"
    shows '^j scroll down +k scroll up +S again'
    shows '^Process: '
    keys j
    hides '^Process: '
    keys q
    shows '^status 0'
    printf %s 'int main(void) { printf("ready %d\n", getpid()); fflush(0); pause(); }' | gcc -w -xc - -static -o alone
    start ./alone
    for line in '1 heap' '2 leaks'; do
        close_screen
        eventually open 80 24 "${line#* } --live $pid; echo status \$?; sleep 60"
        shows 'no shared glibc'
        keys q
        shows "^status ${line% *}"
    done
}
