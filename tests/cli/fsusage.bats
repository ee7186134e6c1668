#!/usr/bin/env bats
# fsusage's lines, filters, summaries and recordings.
# shellcheck source=tests/trace.bash
source "$BATS_TEST_DIRNAME/../trace.bash"

check_storm() {
    start_storm 1000
    attach fsusage --source "$source" "$pid"
    kill -CONT "$pid"
    wait "$job"
    [ "$(grep -c " $PWD/data " out)" -eq 4000 ]
    grep -Eq "^[0-9:.]{15} pread64 +F=[0-9]+ B=512 O=0 +$PWD/data +0\.[0-9]{6} [W ] filestorm$" out
}

@test "1,000 rounds of filestorm give 4,000 lines with its path" {
    with_each_source check_storm
}

check_paths() {
    mkdir probe top
    abi=(both) lenient=false
    fileops "$PWD/probe" both >/dev/null || abi=()
    [ "$source" != tracefs ] || { abi=() && lenient=true; }
    fsusage --source "$source" --json --output calls -- fileops "$PWD/top" "${abi[@]}" >expected
    run -0 jq -sc --rawfile expected expected --argjson lenient $lenient -f "$BATS_TEST_DIRNAME/../workloads/fileops.jq" calls
    [ -z "$output" ]
}

@test "every call that takes a path has it absolute, as of the call, and an unknown call its number" {
    with_each_source check_paths
}

check_old_descriptors() {
    start_shell
    attach fsusage --source "$source" "$pid"
    echo 'echo text >&6' >&7
    eventually grep -Eq "write +F=1 B=5 (O=0)? +$PWD/early " out
    echo 'exec 8>&6; sh -c "echo inherited >&8"' >&7
    eventually grep -Eq "write +F=1 B=10 (O=5)? +$PWD/early " out
    echo 'rm early; (echo more) >&6' >&7
    eventually grep -q "$PWD/early (deleted)" out
}

@test "a descriptor from before we came has its path, through dup, fork and exec, and at once" {
    with_each_source check_old_descriptors
}

check_narrow() {
    truncate -s 9G sparse
    fsusage --source "$source" --json --output calls -- narrow <sparse
    jq -sc 'map(select(.name == "narrow" and .device == null) | [.call, .path, .offset, .bytes])' calls |
        holds ". == [[\"pread64\", \"$PWD/sparse\", 8589934597, 4], [\"close\", \"$PWD/sparse\", null, null]]"
}

@test "a 32-bit program is decoded by its own table" {
    narrow </dev/null || skip 'the kernel runs no 32-bit programs'
    with_each_source check_narrow
}

check_attributes() {
    fsusage --source "$source" --output calls -- chores attributes
    grep -Eq "openat +F=[0-9]+ O_RDWR\|O_CREAT mode=0600 +$PWD/changed " calls
    grep -Eq "flock +F=[0-9]+ LOCK_SH\|LOCK_NB +$PWD/changed " calls
    grep -Eq "fchmod +F=[0-9]+ mode=0640 +$PWD/changed " calls
    grep -Eq "fchown +F=[0-9]+ uid=$(id -u) +$PWD/changed " calls
    grep -Eq "mmap +F=[0-9]+ O=0 L=4096 PROT_READ MAP_SHARED +$PWD/changed " calls
    grep -Eq 'memfd_create +F=[0-9]+ MFD_CLOEXEC ' calls
    grep -Eq 'shmget +L=4096 key=0x0 ' calls
    grep -Eq 'shmat +id=[0-9]+ ' calls
    if [ "$source" = tracefs ]; then
        grep -Eq "fcntl +F=[0-9]+ F_SETLK +$PWD/changed " calls
    else
        grep -Eq "fcntl +F=[0-9]+ F_SETLK F_WRLCK O=5 L=10 +$PWD/changed " calls
    fi
}

@test "locks, modes, owners, mappings and shared memory are decoded" {
    with_each_source check_attributes
}

check_sockets() {
    background fsusage --source "$source" -f network --json --output calls -- chores sockets >own
    eventually grep -qs '^ready' own
    started+=("$(sed -n 's/^ready //p' own)")
    port=$(sed -n 's/^port //p' own)
    eventually grep -qs 'recvfrom.*unix door' calls
    holds '.path == null or (.path | startswith("socket:["))' <calls
    jq -c 'select(.call == "write")' calls | head -1 | holds ".endpoints | test(\"^tcp 127.0.0.1:[0-9]+ -> 127.0.0.1:$port$\")"
    [ "$source" = tracefs ] || jq -sc 'map(select(.call == "connect").address)' calls | holds ". == [\"127.0.0.1:$port\", \"door\"]"
}

@test "sockets are shown by their ends" {
    with_each_source check_sockets
}

check_pipes() {
    mkfifo orders
    exec 7<>orders
    background bash -c 'exec 6> >(exec sort); echo $! >reader; exec cat orders >&6'
    writer=$job
    eventually grep -qx cat "/proc/$writer/comm"
    eventually grep -qx sort "/proc/$(cat reader)/comm"
    attach fsusage --source "$source" "$writer"
    echo text >&7
    eventually grep -Eq "write +F=1 B=5 +pipe:\[[0-9]+\] $writer \(cat\) -> $(cat reader) \(sort\) " out
}

@test "a pipe is shown with its writer and its reader" {
    with_each_source check_pipes
}

check_paging() {
    fsusage --source "$source" -f diskio --json --output calls -- chores paging
    [ -s calls ] || skip 'the temporary directory is on no disk'
    if [ "$source" = tracefs ]; then
        jq -sc 'map(select(.bytes == 4096 and .device and .elapsed_ns == null).call)' calls |
            holds 'index("disk_write") and index("disk_read")'
        return
    fi
    jq -sc "map(select(.path == \"$PWD/paged\" and .elapsed_ns > 0 and .device) | [.call, .offset, .bytes])" calls |
        holds '. == [["page_out", 4096, 4096], ["page_in", 4096, 4096]]'
}

@test "pages that go out and come in have their file, device and latency" {
    with_each_source check_paging bpf tracefs
}

@test "a disk's failure has its own error" {
    need_source bpf
    mkdir small
    mount -t tmpfs -o size=4k none small || skip 'nothing can be mounted here'
    truncate -s 1M small/disk
    device=$(losetup --find --show small/disk) || { umount small && skip 'there are no loop devices'; }
    # Both go with this descriptor.
    exec 8<"$device"
    losetup --detach "$device"
    umount --lazy small
    run -1 fsusage --json --output calls -f diskio --failed -- dd if=/dev/zero of="$device" bs=64k count=1 oflag=direct
    [[ $output == *'No space left'* ]]
    holds '.call == "disk_write" and .errno == "ENOSPC"' <calls
}

check_rings() {
    fsusage --source "$source" --json --output calls -- ringops 2>err
    if [ "$source" != bpf ]; then
        grep -q "io_uring's operations are missing" err
        return
    fi
    jq -r 'select(.call | startswith("uring_")) | [.call, .errno, .offset, .bytes, .path, .second_path] | map(values) | join(" ")' calls |
        sed "s|$PWD/||g" | diff - <(printf '%s\n' 'uring_openat ringed' 'uring_write 100 9 ringed' 'uring_fsync ringed' \
        'uring_read 105 4 ringed' 'uring_renameat ringed renamed' 'uring_close renamed' 'uring_unlinkat ENOENT ringed')
    [ ! -s err ]
    fsusage --source bpf --output calls -- ringops --multishot 2>&1 | grep -q 'multishot.*only the last result'
}

@test "io_uring's operations are shown, or said to be missing" {
    ringops || skip 'the kernel has no io_uring'
    with_each_source check_rings
}

check_mounts() {
    mkdir memory merged
    mount -t tmpfs none memory
    mkdir memory/{lower,upper,work}
    echo below >memory/lower/file
    mount -t overlay none -o lowerdir=memory/lower,upperdir=memory/upper,workdir=memory/work merged
    fsusage --source "$source" --output calls -- cat memory/lower/file merged/file >/dev/null
    umount merged memory
    grep -Eq "read +F=[0-9]+ B=6 .*$PWD/memory/lower/file " calls
    grep -Eq "read +F=[0-9]+ B=6 .*$PWD/merged/file " calls
}

@test "files on tmpfs and overlayfs have their paths" {
    need_namespace
    grep -q overlay /proc/filesystems || skip 'the kernel has no overlayfs'
    with_each_source check_mounts
}

check_blocked() {
    start_reader
    attach fsusage --source "$source" --json "$target"
    eventually grep -q '"blocked":true' out
    holds ".call == \"read\" and .path == \"$PWD/old\" and .elapsed_ns == null and .blocked_ns >= 1e9 and .result == null" <out
    echo >&7
    eventually grep -q '/new".*"blocked":true' out
    echo >&8
    wait "$job"
    jq -sc 'map(select(.call == "read" and .path != null and .elapsed_ns >= 1e9) | [.blocked, .waited, .bytes])' out |
        holds '. == [[true, true, null], [false, true, 1]]'
}

@test "a call that is still blocked gets one line, also one from before we came" {
    with_each_source check_blocked
}

check_dead_mount() {
    start stuck fuse-read 19
    supervisor=$job
    attach fsusage --source "$source" "$pid"
    eventually grep -Eq ' read +BLOCKED >1\.[0-9]+s F=[0-9]+ +/mnt/direct ' out
    kill "$job"
    wait "$job"
    run ! grep -q '^State:.D' /proc/"$pid"/task/*/status
    kill "$supervisor"
}

@test "a call on a dead mount is shown, and its thread left alone" {
    need_fuse
    with_each_source check_dead_mount
}

check_stacks() {
    echo text >good
    fsusage --source "$source" --stacks --json --path changed --output calls -- sh -c 'chores attributes; :'
    jq -c 'select(.call == "flock").stack' calls |
        holds '(map(.function) | index("attributes") < index("main") and last == "_start") and any(.file == "chores.c" and .line > 0)'
    fsusage --source "$source" --stacks -f exec --output calls -- sh -c 'cat good; :' >/dev/null
    tail -1 calls | grep -Eq ' execve .*/cat .* <- execve \(in libc[^ ]*\).* <- __libc_start_main '
}

@test "--stacks says who made a call, also in a process that is gone at once" {
    with_each_source check_stacks bpf ptrace
}

@test "filters pick by class, failure, time and path" {
    need_source ptrace
    mkdir kept
    echo text >kept/a.txt
    fsusage --record all --output /dev/null -- sh -c 'cat kept/a.txt kept/none 2>&1; mkfifo slow; sleep 0.3 >slow & cat slow' >/dev/null
    show() { fsusage --replay all --json "$@"; }
    show -f exec | holds '.call == "execve"'
    show -f pathname | holds '.call != "read" and .call != "close" and .path != null'
    show --failed | holds '.errno != null'
    show --slower 200ms | holds '.elapsed_ns >= 200e6 and (.path | endswith("/slow"))'
    show --path kept/ | holds ".path | startswith(\"$work/kept/\")"
    show --path '*.txt' -f filesys | holds '.path | endswith("/a.txt")'
    [ "$(show --path "$work/kep?/*" --failed | jq -r .path)" = "$work/kept/none" ]
    [ -z "$(show -f network)" ]
    fsusage --json --failed -f pathname,exec --path kept -- cat kept/a.txt kept/none 2>/dev/null | grep '^{' |
        holds '.call == "openat" and .errno == "ENOENT"'
    refuses 2 "there is no class 'disk'; choose" fsusage -f disk 1
}

check_links() {
    mkdir real real-other
    echo text | tee real/file >real-other/file
    ln -s real link
    ln -s real/later dangling
    for pattern in link 'link/fi*' link/file dangling; do
        fsusage --source "$source" --json --output calls --path "$pattern" -- \
            sh -c 'read -r _ <real/file; read -r _ <real-other/file; echo >dangling; rm real/later'
        jq -s . calls | if [ "$pattern" = dangling ]; then
            holds 'any(.call == "write") and all(.path | test("/(dangling|real/later)$"))'
        else
            # dangling leads into real/ too, which is the whole of the first pattern.
            holds 'any(.call == "read") and all(.path | contains("/real/") or
                ("'"$pattern"'" == "link" and endswith("/dangling")))'
        fi
    done
}

@test "--path also matches where its links lead" {
    with_each_source check_links
}

check_lookalike() {
    exec 8>'x (deleted)'
    start_shell
    attach fsusage --source "$source" --json "$pid"
    echo 'echo >&8; exit' >&7
    wait "$job"
    jq -s . out | holds 'map(select(.call == "write")) | length == 1 and (.[0] | (.path | endswith("/x (deleted)")) and .deleted != true)'
}

@test "a file that is only called deleted is not" {
    with_each_source check_lookalike
}

@test "tracefs says what it may have wrong" {
    need_source tracefs
    fsusage --source tracefs --json --output calls -- sh -c $'true <"a\033b"; :' 2>err
    grep -q 'keeps its path if an untraced process renames' err
    if grep -q '/a\.b"' calls; then
        grep -q 'a control character in a name shows as a dot' err
    fi
    scusage --source tracefs -- true 2>&1 | grep -q "only the time in calls counts as the system's"
    fsusage --source tracefs --wait -t 0.1 nothing-so-called 2>&1 | grep -q 'found late'
}

@test "a summary of too many files says that its rows may be low" {
    need_source bpf
    fsusage --summary --output out -f pathname -- sh -c 'for i in $(seq 20100); do [ -e "$i" ]; done; :' 2>err
    grep -q 'went into (others).*may count too few' err
}

@test "the summary adds up by file, process and call, with the look-ups that keep failing" {
    need_source ptrace
    head -c 5000 /dev/zero >data
    script='for _ in 1 2 3; do test -e missing; done; test -e once; dd if=data of=copy status=none; :'
    fsusage --summary --json -f filesys --output totals -- sh -c "$script"
    holds "(.files | map(select(.path == \"$work/data\").read_bytes, select(.path == \"$work/copy\").written_bytes)) == [5000, 5000]" <totals
    holds "(.failed_lookups | map(select(.path | startswith(\"$work/\")) | [.path, .count])) == [[\"$work/missing\", 3]]" <totals
    holds '.count == (.calls | map(.count) | add) and .count == (.processes | map(.count) | add) and any(.processes[]; .name == "dd")' <totals
    fsusage --summary -- sh -c "$script" | sed -n '/^Repeated/,$p' | grep -Eq "^ +3 .* $work/missing$"
}

check_replay() {
    fsusage --source "$source" --json --output live --record kept -- chores attributes
    fsusage --replay kept --json | diff live -
    [ "$(stat -c %a kept)" = 600 ]
    scusage --source "$source" --json -s 50ms --output live --record kept -- sleep 0.2
    scusage --replay - --json <kept | diff live -
}

@test "a replay gives what the live run did" {
    with_each_source check_replay
}

@test "the recordings of format 1 open whole" {
    fixtures=$BATS_TEST_DIRNAME/../fixtures
    fsusage --replay "$fixtures/fsusage-v1.recording" --json | paste - "$fixtures/fsusage-v1.json" |
        jq -nR '[inputs | split("\t") | map(fromjson) | .[0] * .[1] == .[0]]' | holds 'length > 5 and all'
    scusage --replay "$fixtures/scusage-v1.recording" --json | tail -1 |
        holds '.final and any(.calls[]; .call == "flock" and .count == 1) and any(.calls[]; .errnos.ENOENT > 0) and .minor_faults > 0'
}

@test "a recording that is cut, damaged or another tool's says so" {
    fixtures=$BATS_TEST_DIRNAME/../fixtures
    head -c -9 "$fixtures/fsusage-v1.recording" >short
    run -0 fsusage --replay short
    [[ $output == *flock*'was cut short'* ]]
    refuses 1 'replay it with scusage' fsusage --replay "$fixtures/scusage-v1.recording"
    refuses 1 'replay it with ptop' scusage --replay "$fixtures/ptop-v1.recording"
    refuses 1 'replay it with fsusage or scusage' ptop -b --replay "$fixtures/fsusage-v1.recording"
    refuses 1 'is not a recording' fsusage --replay "$fixtures/ptop-v1.csv"
    refuses 2 'takes no target' fsusage --replay short 1
}

@test "a run that cannot begin leaves an earlier recording as it was" {
    need_root
    start antics threads 0
    "${as_user[@]}" sh -c 'echo precious >kept'
    refuses 1 'run with sudo' "${as_user[@]}" fsusage --record kept "$pid"
    [ "$(cat kept)" = precious ]
}

check_status() {
    run -7 --separate-stderr fsusage --source "$source" --output calls -- sh -c 'echo own; exit 7'
    [ "$output" = own ]
    grep -v ' D=' calls | head -1 | grep -q execve
    run -143 scusage --source "$source" --output totals -- sh -c 'kill $$'
    grep -q '^kill  *1 ' totals
}

@test "a command's status is passed on, and its output kept apart" {
    with_each_source check_status
    refuses 1 "no command 'no-such-command'" fsusage -- no-such-command
}

check_text() {
    fsusage --source "$source" -- touch $'a\e[2J\nb\xff' | grep -qF "$PWD/a\\x1b[2J\\nb\\xff"
    fsusage --source "$source" --json -- touch $'a\e\nb' | jq -c 'select(.call == "utimensat")' |
        holds '.path | endswith("/a\u001b\nb")'
}

@test "names in paths stay text" {
    with_each_source check_text bpf ptrace
}

check_linked_names() {
    mkdir real other
    touch real/x real/xs real/y
    ln -s real link
    ln -s ../real/x other/to-x
    fsusage --source "$source" --json --output calls --path "$PWD/real/x" -- \
        sh -c 'cat link/x other/to-x link/y; rm link/xs; touch link/xs' >/dev/null
    jq -sc 'map(select(.fd == null or .call == "openat") | .path) | unique' calls |
        holds ". == [\"$PWD/link/x\", \"$PWD/link/xs\", \"$PWD/other/to-x\"]"
}

@test "--path matches a name that leads there through links" {
    with_each_source check_linked_names
}
