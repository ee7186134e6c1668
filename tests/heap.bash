# shellcheck shell=bash
# What the tests of the heap tools share.
# shellcheck source=tests/helpers.bash
source "$TESTS_DIR/helpers.bash"

need_attach() {
    has_no_yama || need_root
}

# What the workload printed after a word.
said() {
    sed -n "s/^$1 //p" "$log"
}

# As `start`, under mallocdebug with these options and command.
start_logged() {
    need_attach
    start mallocdebug "$@"
    started+=("$pid")
}

build_zoo() {
    g++ -O2 -g -pthread -o zoo "$@" "$TESTS_DIR/workloads/zoo.cc"
}

jemalloc() {
    gcc -print-file-name=libjemalloc.so.2 | grep /
}

# usage: leaks_are BLOCKS BYTES ARG...: BYTES may be a pattern. The report is left in `output`.
# shellcheck disable=SC2154
leaks_are() {
    run leaks "${@:3}"
    grep -Eq "^Process [0-9]+: $1 leaks for $2 total leaked bytes\.$" <<<"$output" && [ "$status" -eq $(($1 > 0)) ]
}

# The arenas add up to what malloc itself says, for which a thread's cache is in use. Since 2.43
# it counts 16 bytes too many at each mremap.
agrees_with_mallinfo() {
    # shellcheck disable=SC2016
    heap --json "$pid" | holds '(.arenas | map(select(.kind != "mapped"))) as $own | (.arenas - $own)[0] as $mapped |
        (.glibc >= "2.43") as $drifts | def sum(f): $own | map(f) | add;
        sum(.system_bytes) == $m.system and sum(.bytes + .overhead_bytes + .cached_bytes) == $m.used and
        sum(.free_bytes + .fast_bytes + .top_bytes) == $m.free and sum(.fast_bytes) == $m.fast and
        sum(.fast_blocks) == $m.fast_blocks and sum(.cached_blocks) > 100 and
        sum(.overhead_bytes - 8 * .blocks) < 2400 * ($own | length) and
        ($m.mapped - $mapped.system_bytes | . == 0 or ($drifts and . > 0 and . % 16 == 0 and . < 16 * 30000)) and
        $mapped.blocks + $mapped.cached_blocks == $m.mapped_blocks and .notes == [] and
        .blocks == sum(.blocks) + $mapped.blocks and .bytes == (.sizes | map(.size * .blocks) | add)' \
        --argjson m "$(said mallinfo)"
}
