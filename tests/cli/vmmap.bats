#!/usr/bin/env bats
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

kernel_bytes() {
    awk -v pattern="$2" '$1 ~ pattern { sum += $2 } END { printf "%.0f", sum * 1024 }' "/proc/$pid/$1"
}

@test "the totals of manymaps are the kernel's" {
    start manymaps 6000 600
    eventually sleeps_in "$pid" nanosleep
    vmmap --json "$pid" | holds "(.regions | length) == $(wc -l <"/proc/$pid/maps")
        and .total.resident_bytes == $(kernel_bytes smaps_rollup '^Rss:')
        and .total.dirty_bytes == $(kernel_bytes smaps_rollup '^(Shared|Private)_Dirty:')
        and .total.swapped_bytes == $(kernel_bytes smaps_rollup '^Swap:')
        and .total.virtual_bytes == $(kernel_bytes status '^VmSize:')
        and ([.regions[].resident_bytes] | add) == .total.resident_bytes
        and ([.summary[].resident_bytes] | add) == .total.resident_bytes"
}

@test "non-writable regions come first, then writable ones, then the summary" {
    start antics threads 0
    vmmap "$pid" >out
    [ "$(grep '^====' out | cut -d' ' -f2 | xargs)" = 'Non-writable Writable Summary' ]
    [ "$(sed -n '/^==== Non-w/,/^==== Wr/p' out | grep -c ' rw. ')" -eq 0 ]
    [ "$(sed -n '/^==== Wr/,/^==== Sum/p' out | grep -c ' r-. ')" -eq 0 ]
    grep -q '^TOTAL ' out
    [ "$(vmmap -summary "$pid" | grep -c '^====')" -eq 1 ]
    vmmap "$pid" -sortBySize --json | holds '[.regions[].virtual_bytes] | . == (sort | reverse)'
}

@test "an ordinary user gets the parts of a program, and each thread's stack" {
    start "${as_user[@]}" stuck deadlock 60
    "${as_user[@]}" vmmap --json "$pid" >out
    holds '[.regions[] | select(.path // "" | endswith("/stuck")) | .type] | unique ==
        ["data", "relro", "rodata", "text"]' <out
    need_user_sampling
    holds '[.regions[] | select(.type == "stack") | .detail | sub("thread [0-9]+ "; "")] | sort ==
        ["(a-then-b)", "(b-then-a)", "(target)"]' <out
    holds '[.regions[] | select(.type == "guard")] | length == 2' <out
}

@test "a deleted program with an odd name is still told" {
    cp "$(command -v antics)" $'odd\e\nname'
    start ./$'odd\e\nname' threads 0
    rm $'odd\e\nname'
    vmmap "$pid" | grep '^text' | grep -qF 'odd\x1b\nname (deleted)'
}

@test "a process lives on after its main thread" {
    start stuck zombie-leader 60
    vmmap --json "$pid" | holds '.total.resident_bytes > 32 * 1048576'
}

@test "a held lock is named" {
    need_fuse
    start stuck mmap-lock 19
    refuses 1 'its mmap lock is held' vmmap "$pid"
}
