#!/usr/bin/env bats
# shellcheck source=tests/regions.bash
source "$BATS_TEST_DIRNAME/../regions.bash"

kernel_bytes() {
    awk -v pattern="$2" '$1 ~ pattern { sum += $2 } END { printf "%.0f", sum * 1024 }' "/proc/$pid/$1"
}

# usage: at NAME TEST: of the region in `out` that holds that address of the menagerie's.
at() {
    holds "[.regions[] | select((.start | length) == (\$at | length) and .start <= \$at and \$at < .end)] |
        length == 1 and (.[0] | $2)" --arg at "$(address_of "$1")" <out >/dev/null || { echo "at $1: $2" && false; }
}

@test "the totals of manymaps are the kernel's" {
    start manymaps 6000 600
    eventually sleeps_in "$pid" nanosleep
    vmmap --json "$pid" | holds "(.regions | length) == $(wc -l <"/proc/$pid/maps")
        and .total.resident_bytes == $(kernel_bytes smaps_rollup '^Rss:')
        and .total.dirty_bytes == $(kernel_bytes smaps_rollup '^(Shared|Private)_Dirty:')
        and .total.swapped_bytes == $(kernel_bytes smaps_rollup '^Swap:')
        and .total.virtual_bytes == $(kernel_bytes status '^VmSize:')
        and .peak_resident_bytes == $(kernel_bytes status '^VmHWM:')
        and .footprint_bytes == $(kernel_bytes status '^(RssAnon|RssShmem|VmSwap):')
        and .writable.virtual_bytes == $(kernel_bytes status '^Vm(Data|Stk):')
        and .libraries.virtual_bytes == ([.regions[] | select(.image // \"\" | contains(\".so\")) | .virtual_bytes] | add)
        and .bits == 64 and .page_bytes == $(getconf PAGESIZE) and .format_version == 1 and .doubts == []
        and ([.regions[].resident_bytes] | add) == .total.resident_bytes
        and ([.summary[].resident_bytes] | add) == .total.resident_bytes"
}

@test "non-writable regions come first, then writable ones, then the summary" {
    start antics threads 0
    vmmap "$pid" >out
    [ "$(grep '^====' out | cut -d' ' -f2 | xargs)" = 'Non-writable Writable Summary' ]
    [ "$(sed -n '/^==== Non-w/,/^==== Wr/p' out | grep -cE ' rw. [rwx-]{3} ')" -eq 0 ]
    [ "$(sed -n '/^==== Wr/,/^==== Sum/p' out | grep -cE ' r-. [rwx-]{3} ')" -eq 0 ]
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

@test "a name that only looks deleted or escaped is given as it is" {
    is_called() {
        "${as_user[@]}" vmmap --json "$pid" | jq --arg path "$PWD/$name" '{wanted: $path} + .' |
            holds '.path == .wanted and (.wanted as $path | [.regions[] | select(.path == $path) | .deleted] | unique == ['"$1"'])'
    }
    for name in 'x (deleted)' 'a\012b' $'a\\012b\nc (deleted)'; do
        cp "$(command -v antics)" "$name"
        start "${as_user[@]}" "./$name" threads 0
        is_called false
        rm "$name"
        touch "$name (deleted)"
        is_called true
    done
}

@test "where a directory may not be searched, a doubt says that a deleted file may be live" {
    need_root
    has_no_yama || skip 'Yama is on'
    mkdir d
    cp "$(command -v antics)" 'd/x (deleted)'
    start "${as_user[@]}" 'd/x (deleted)' threads 0
    chmod 700 d
    "${as_user[@]}" vmmap --json "$pid" | holds 'any(.doubts[]; test("/d/x, may be a live one.*sudo"))'
    chmod 755 d
    rm 'd/x (deleted)'
    "${as_user[@]}" vmmap --json "$pid" | holds '.deleted.count > 0 and all(.doubts[]; contains("live one") | not)'
}

@test "swap is noted also where unknown memory is the lesser part of a block's region" {
    need_namespace
    gcc -w -xc - -o merged <<'END'
#include <sys/mman.h>
int main(void) {
    char *block = (char *)__builtin_malloc(64 << 20) - 16;
    mmap(block - (1 << 20), 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    printf("at %lx\nready %d\n", block - (1 << 20), getpid()), fflush(0), pause();
}
END
    start ./merged
    vmmap --json "$pid" | holds 'all(.doubts[]; contains("swap") | not)'
    sed "/^$(sed -n 's/^at //p' "$log")-/,/^Swap:/s/^Swap:.*/Swap: 4 kB/" "/proc/$pid/smaps" >smaps
    mount --bind smaps "/proc/$pid/smaps"
    vmmap --json "$pid" | holds 'any(.doubts[]; contains("pages in swap"))'
}

@test "CAP_PERFMON is enough for another user's regions, with doubts" {
    need_root
    start antics threads 0
    "${as_user[@]}" --inh-caps +perfmon --ambient-caps +perfmon cat "/proc/$pid/maps" >/dev/null || skip 'not on this kernel'
    "${as_user[@]}" --inh-caps +perfmon --ambient-caps +perfmon vmmap --json "$pid" |
        holds 'any(.regions[]; .type == "stack") and any(.doubts[]; contains("run with sudo"))'
}

@test "a process lives on after its main thread" {
    start stuck zombie-leader 60
    vmmap --json "$pid" | holds '.total.resident_bytes > 32 * 1048576'
}

@test "each kind of region is what the program says it is" {
    has_no_yama || need_root
    start "${as_user[@]}" menagerie
    "${as_user[@]}" vmmap --json "$pid" >out
    for type in text rodata relro data bss; do
        at $type ".type == \"$type\" and (.image | endswith(\"/menagerie\"))"
    done
    for type in heap jit reserved anonymous file; do
        at $type ".type == \"$type\""
    done
    for kind in posix sysv memfd; do
        at $kind ".type == \"shared\" and .subtype == \"$kind\" and .share_mode == \"SHM\""
    done
    at memfd '.deleted == false'
    at deleted '.type == "file" and .deleted and (.detail | endswith("/lost (deleted)"))'
    at read-only '.protection == "r--" and (.max_protection | startswith("r-"))'
    at text '.share_mode == "COW" and .max_protection == "rwx"'
    at anonymous '.share_mode == "PRV"'
    at reserved '.share_mode == "NUL"'
    [ -z "$(address_of named)" ] || at named '.type == "named" and .detail == "[anon:label]"'
    holds 'any(.regions[]; .type == "kernel" and .detail == "[vdso]") and .deleted.count == 2' <out
}

@test "every thread's stack and arena is told, also of one that runs or has no guard" {
    has_no_yama || need_root
    start menagerie
    vmmap --json "$pid" >out
    at main ".type == \"stack\" and .tid == $pid"
    for name in sleeper spinner; do
        at $name ".type == \"stack\" and .detail == \"thread $(tid_of $name) ($name)\""
    done
    for name in unguarded unguarded-2; do
        at $name ".type == \"stack\" and any(., .parts[]?; .tid == $(tid_of $name)) and (.detail | contains(\"($name)\"))"
    done
    holds "[.regions[] | (., .parts[]?) | select(.type == \"guard\") | .tid] | sort ==
        ([$(tid_of sleeper), $(tid_of spinner)] | sort)" <out
    at sleeper-arena '.type == "malloc-arena" and .detail == "arena \(.start[:-2])30"'
    holds '[.regions[] | select(.type == "malloc-arena" or (.detail | startswith("room for arena"))) |
        .virtual_bytes] | add == 4 * 64 * 1048576' <out
}

@test "malloc's blocks are found in a mapping that the kernel has merged with more" {
    has_no_yama || need_root
    start menagerie
    vmmap --json "$pid" >out
    at large ".type == \"malloc-large\" and any(., .parts[]?; .detail == \"block from $(printf %#x $(($(address_of large) - 16)))\")"
    at aligned '.type == "malloc-large"'
    holds '[.regions[] | if .parts then .parts[] else . end | select(.type == "malloc-large")] | length == 2' <out
}

@test "looking changes nothing of the target's" {
    start menagerie
    before=$(grep -E '^(VmPTE|Rss)' "/proc/$pid/status" && grep ctxt "/proc/$pid/task/$(tid_of sleeper)/status")
    vmmap --json "$pid" "$(address_of growing)" | holds '.address.page == "untouched"'
    vmmap --json "$pid" "$(address_of growing)" | holds '.address.page == "untouched"'
    [ "$(grep -E '^(VmPTE|Rss)' "/proc/$pid/status" && grep ctxt "/proc/$pid/task/$(tid_of sleeper)/status")" = "$before" ]
}

@test "a 32-bit program is one" {
    narrow </dev/null || skip 'the kernel runs no 32-bit programs'
    echo 'void start(void) { for (;;); }' | cc -m32 -static -nostdlib -fno-pie -Wl,-e,start -o narrow -xc -
    background ./narrow
    eventually grep -qx narrow "/proc/$job/comm"
    vmmap --json "$job" | holds '.bits == 32 and any(.regions[]; .type == "text" and (.path | endswith("/narrow")))'
}

@test "-pages counts pages, and -noCoalesce keeps neighbours apart" {
    start menagerie
    twins=$(address_of twins) striped=$(address_of striped)
    vmmap "$pid" -pages -interleaved >out
    grep -Eq "^anonymous +${striped#0x} [0-9a-f]+ +8 +4 +4 +0 +4 rw- " out
    grep -Eq "^anonymous +${twins#0x} [0-9a-f]+ +2 .* \(2 mappings\)$" out
    vmmap "$pid" -pages -noCoalesce -interleaved >out
    grep -Eq "^anonymous +${twins#0x} [0-9a-f]+ +1 " out
    [ "$(grep -cE '^[a-z-]+ +[0-9a-f]{12,} [0-9a-f]{12}' out)" -eq "$(wc -l <"/proc/$pid/maps")" ]
}

@test "an address gets its region, neighbours, section and symbol, or its gap" {
    start menagerie
    vmmap "$pid" "$(address_of data)" >out
    grep -q '^Section: *\.data$' out
    grep -q '^Symbol: *counters + 8$' out
    [ "$(tail -3 out | cut -d' ' -f1 | xargs)" = 'relro data bss' ]
    vmmap --json "$pid" "$(address_of bss)" | holds '.address | .section == ".bss" and .symbol == "zeros" and .symbol_offset == 524288'
    text=$(address_of text)
    vmmap --json "$pid" "${text#0x}" | holds '.address | .symbol == "main" and .symbol_offset == 0 and .region.type == "text"'
    vmmap --json "$pid" "$(address_of heap)" | holds '.address | .symbol == null and .section == null and .page == "resident"'
    vmmap --json "$pid" "$(address_of gap)" | holds '.address | .region == null and .before.end == .address and .after.start > .address'
    vmmap "$pid" "$(address_of gap)" | grep -q '^It is in no region, but in a gap of [0-9]*K\.$'
    vmmap --json "$pid" 0 | holds '.address | .before == null and .region == null and .after != null'
    vmmap --json "$pid" ffffffffffffffff | holds '.address | .after == null'
    refuses 2 "'0xg' is not an address" vmmap "$pid" 0xg
    refuses 2 'is not an address' vmmap "$pid" 10000000000000000
}

@test "--shared names who maps the same pages, and not merely the same file" {
    start menagerie
    vmmap --shared --json "$pid" >out
    for kind in posix sysv memfd; do
        at $kind ".shared_with == [{pid: $(sed -n 's/^sharer //p' "$log"), name: \"menagerie\"}]"
    done
    at unshared '.shared_with == []'
    at heap 'has("shared_with") | not'
    vmmap --shared "$pid" | grep -A1 'System V' | grep -Eq '^    also mapped by [0-9]+ \(menagerie\)$'
}

@test "segments with one id in two IPC namespaces are not shared" {
    need_namespace
    start unshare --ipc menagerie
    start unshare --ipc menagerie
    vmmap --shared --json "$pid" >out
    at sysv '.shared_with | length == 1'
}

changes_are_right() {
    holds "[.changes[:4][] | [.change, .start, .resident_change_bytes / 1048576]] == [
        [\"appeared\", \"$(address_of appearing)\", 24], [\"went\", \"$(address_of going)\", -16],
        [\"grew\", \"$(address_of growing)\", 8], [\"shrank\", \"$(address_of shrinking)\", -4]]
        and .total.resident_change_bytes == ([.changes[].resident_change_bytes] | add)"
}

@test "--diff lists what appeared, went, grew and shrank, however the report was saved" {
    start menagerie
    vmmap --json "$pid" >plain
    vmmap --json -sortBySize "$pid" | jq -S . >pretty
    { printf '\xef\xbb\xbf\r\n' && sed 's/$/ \r/' pretty && echo; } >typed
    vmmap --diff plain "$pid" | grep -q '^No region has changed'
    make_it_change
    for saved in plain pretty typed -; do
        vmmap --json --diff $saved "$pid" <plain | changes_are_right
    done
    vmmap --diff pretty "$pid" | sed -n 3p | grep -Eq '^appeared +anonymous .* \+24.0M +\+24.0M'
}

@test "a report of the first release is read whole" {
    saved=$BATS_TEST_DIRNAME/../fixtures/vmmap-v1.json
    start antics threads 0
    vmmap --json --diff "$saved" "$pid" 2>err |
        holds ".total | .resident_bytes - .resident_change_bytes == $(jq .total.resident_bytes "$saved")"
    [ "$pid" -eq "$(jq .pid "$saved")" ] || grep -q 'is of process [0-9]*, so its addresses' err
}

@test "a saved report that is none gets one line" {
    start antics threads 0
    vmmap --json "$pid" >saved
    refuses 1 'cannot read missing: No such file' vmmap --diff missing "$pid"
    refuses 1 'it is empty' vmmap --diff /dev/null "$pid"
    refuses 1 'NUL bytes' vmmap --diff /dev/zero "$pid"
    refuses 1 'line 1: that is not the JSON of a report; save one with' vmmap --diff <(vmmap "$pid") "$pid"
    refuses 1 'it lists no regions' vmmap --diff <(vmmap -summary --json "$pid") "$pid"
    refuses 1 'cut short' vmmap --diff <(head -c 2000 saved) "$pid"
    refuses 1 'line 2: more follows' vmmap --diff <(cat saved saved) "$pid"
    refuses 1 'format version 2, from a later' vmmap --diff <(jq '.format_version = 2' saved) "$pid"
    refuses 1 'region 2 lacks' vmmap --diff <(jq '.regions[1].dirty_bytes = -1' saved) "$pid"
    refuses 1 'two regions overlap' vmmap --diff <(jq '.regions += .regions[:1]' saved) "$pid"
    refuses 2 'different reports' vmmap --diff saved --shared "$pid"
}

@test "--watch lists each change once, and ends with the target" {
    start menagerie
    vmmap --json "$pid" >saved
    background vmmap --json --diff saved --watch 50ms "$pid" >out
    eventually test -s out
    kill -STOP "$job"
    eventually state_is "$job" T
    make_it_change
    kill -CONT "$job"
    eventually sh -c "grep -q '$(address_of shrinking)' out && tail -1 out | grep -q '\"changes\":\[\]'"
    kill "$pid"
    wait "$job"
    jq -s . out | holds "[.[].changes[] | select(.start == \"$(address_of going)\") | .change] == [\"went\"] and
        ([.[].changes[] | select(.start == \"$(address_of growing)\") | .resident_change_bytes] | add) == 8388608"
}

@test "--watch takes a command" {
    vmmap --json --watch 20ms -- timeout 1 sleep 5 | holds '.name == "timeout"'
    refuses 2 'a command needs --watch' vmmap -- true
}

@test "maps that change meanwhile never overlap" {
    start manymaps 2000 600 churn
    for _ in $(seq 10); do vmmap --json "$pid"; done |
        holds '[.regions[] | select(.type != "kernel") | .start, .end] | . == sort_by([length, .])'
}

@test "an exec meanwhile never gives half a report" {
    background manymaps 8000 600 exec >/dev/null
    for _ in $(seq 10); do vmmap --json -summary "$job" 2>>err || true; done >out
    jq -s . out | holds 'all(.[]; any(.summary[]; .type == "stack"))'
    run ! grep -v 'keeps executing' err
}

@test "a library of nothing but data has its parts too" {
    echo 'const char table[9999] = {1}; int number = 1; char zeros[99999];' | cc -shared -nostdlib -fPIC -o data.so -xc -
    start env LD_PRELOAD="$PWD/data.so" antics threads 0
    vmmap --json "$pid" | holds '[.regions[] | select(.image // "" | endswith("/data.so")) | .type] | contains(["rodata", "data", "bss"])'
}

@test "a held lock is named, with the totals that are left" {
    need_fuse
    start stuck mmap-lock 19
    run --separate-stderr timeout 5 vmmap --json "$pid"
    [ "$status" -eq 1 ]
    # shellcheck disable=SC2154
    [[ $stderr == *'its mmap lock is held'* ]]
    holds ".regions == null and .total.dirty_bytes == null and .total.virtual_bytes == $(kernel_bytes status '^VmSize:')" <<<"$output"
}

@test "so is the lock of an exec" {
    need_fuse
    start stuck exec-lock 19
    run -1 timeout 5 vmmap "$pid"
    grep -Eq '^TOTAL +[0-9.]+[KM] +[0-9.]+[KM] +- ' <<<"$output"
    grep -q 'its exec lock is held' <<<"$output"
}
