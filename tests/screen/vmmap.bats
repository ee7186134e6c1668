#!/usr/bin/env bats
# shellcheck source=tests/regions.bash
source "$BATS_TEST_DIRNAME/../regions.bash"

@test "the tree is by type and file, shows growth, and ends with its target" {
    start menagerie
    open 80 24 "vmmap --live $pid"
    shows '^growth 0 .* under 2% of the time'
    make_it_change
    shows '^\+ anonymous .* \+12\.0M$'
    screen capture-pane -pe | grep -q $'\e\\[32m.*growth +12'
    keys r
    shows '^\+ anonymous .* 0$'
    keys / libc.so Enter
    shows '^- relro '
    shows '^  - .*/libc\.so\.6 '
    keys '?'
    shows '^Tab +switch between'
    kill "$pid"
    shows 'ended with 0'
}

@test "Enter shows a region's pages and bytes, and faults none in" {
    has_no_yama || need_root
    start menagerie
    striped=$(address_of striped)
    open 160 50 "vmmap --live $pid"
    shows '^\+ text'
    keys Tab / "${striped#0x}" Enter End Enter
    shows '^#\.#\.#\.#\.$'
    shows "^${striped#0x}  70 61 67 65 20 30 1b 5b  33 31 6d 00 .*  page 0\.\[31m"
    keys Right
    shows ' untouched, and left so'
    keys n
    shows ' page 2\.\[31m'
    back_to 'TYPE +START'
    vmmap --json "$pid" "$(printf %x $((striped + $(getconf PAGESIZE))))" | holds '.address.page == "untouched"'
}

@test "a held lock is shown, and q quits" {
    need_fuse
    start stuck mmap-lock 19
    open 80 24 "vmmap --live $pid"
    shows 'mmap lock is held'
    keys q
    shows 'ended with 0'
}

@test "the picture warns that shared memory in swap looks untouched" {
    need_namespace
    start menagerie
    shared=$(sed -n '/ rw-s /{s/-.*//p;q}' "/proc/$pid/maps")
    sed "/^$shared-/,/^Swap:/s/^Swap:.*/Swap: 4 kB/" "/proc/$pid/smaps" >smaps
    mount --bind smaps "/proc/$pid/smaps"
    open 160 50 "vmmap --live $pid"
    shows '^\+ text'
    keys Tab / "$shared" Enter End Enter
    shows 'Some of this shared memory is in swap'
}
