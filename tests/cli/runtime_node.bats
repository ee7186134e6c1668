#!/usr/bin/env bats
# Node's stacks, against V8's own traces and against workloads whose stacks are known.
# shellcheck source=tests/runtimes.bash
source "$BATS_TEST_DIRNAME/../runtimes.bash"

# usage: start_node [PREFIX]... PROGRAM: from a copy, which an ordinary user can read too.
start_node() {
    need_runtime node
    cp "$programs/${*: -1}" .
    start "${@:1:$#-1}" "$runtime_bin/node" --allow-natives-syntax --expose-gc "${*: -1}"
}

# usage: thread_frames NAME <JSON: those of the thread that wrote NAME.tid, as its trace has them.
thread_frames() {
    local tid
    tid=$(<"$1.tid")
    jq -r --argjson tid "$tid" '.stacks[] | select(.tid == $tid) | .frames | reverse[]
        | select(.runtime or .module == null) | "\(.function) \(.file // "" | sub(".*/"; "")):\(.line)"'
}

all_block() {
    local file
    sleeps_in "$pid" 'wait_for_partner\|fifo_open' || return
    for file in *.tid; do
        [ "$file" = main.tid ] || grep -q futex "/proc/$pid/task/$(<"$file")/wchan" || return
    done
}

start_blocked() {
    mkfifo -m 666 fifo
    start_node "$@" blocked.js
    eventually all_block
}

# usage: add_types TRACE <FRAMES: prints the trace, with the receiver's type wherever the frames have it.
# Older versions do not name a receiver that is a class, and call it Function.
add_types() {
    paste -d '|' "$1" - | awk -F '|' '{
        type = $1 == "Function" ? substr($3, 1, index($3, ".") - 1) : $1
        print $3 == type "." $2 ? $3 : $2
    }'
}

# usage: equals_traces SAMPLE...: the main thread wrote its trace just before it called openSync.
equals_traces() {
    local traces=(*.trace) trace
    "$@" "$pid" --once --format json >out
    [ ${#traces[@]} -eq 7 ]
    for trace in "${traces[@]}"; do
        echo "$trace:"
        thread_frames "${trace%.*}" <out | sed '1{/^openSync node:fs:[1-9]/d}' >"${trace%.*}.frames"
        add_types "$trace" <"${trace%.*}.frames" >expected
        diff expected "${trace%.*}.frames"
    done
    [ "$(grep -cE '^(Basket.checkout|Cart.größe|Array.forEach) ' interpreted.frames)" -eq 3 ]
    [ "$(cat maglev*.frames turbofan*.frames | grep -c '^Till.outer ')" -eq 4 ]
    thread_frames main <out | grep -q '^openSync '
}

@test "blocked threads equal V8's own traces, in each kind of code" {
    start_blocked
    equals_traces sample
    equals_traces sample --source ptrace
    grep -q '^holder.items.inferred blocked.js' interpreted.frames
    has_small_report

    sample "$pid" --once --format folded >plain
    sample "$pid" --once --format folded --native >native
    grep -q 'node::Start.*;readFifo .*;uv_fs_open;' native
    grep 'readFifo' plain >main
    run -1 grep 'node::\|uv_' main
}

@test "an ordinary user gets the same" {
    need_user_sampling
    "${as_user[@]}" test -x "$runtime_bin/node" || skip 'only root may run this node'
    start_blocked "${as_user[@]}"
    equals_traces "${as_user[@]}" sample
}

# Where Maglev records no positions, that is so only once TurboFan has taken over.
shows_inlined() {
    sample "$pid" 0.2 --format folded "$@" | grep -q ';priceItems .shop.js:6.;burn '
}

@test "optimised and inlined functions have their shares, and a recording outlives the process" {
    start_node shop.js
    eventually shows_inlined
    sample_shop env
    has_shop_shares ';checkout .shop.js:10.;priceItems .shop.js:6.;burn ' \
        ';checkout .shop.js:10.;addTax .shop.js:7.;burn ' <out
    has_small_report
    run -1 grep JIT report
    shows_inlined --source ptrace

    prof record --time 0.3 "$pid" 2>err
    kill "$pid"
    eventually has_ended "$pid"
    prof report --json --by line | holds '.rows[0] | .function == "burn" and .line == 5'
}

@test "a process in namespaces of its own is read" {
    need_namespace
    start_node unshare --pid --fork --mount-proc --kill-child shop.js
    [ "$pid" -eq 1 ]
    pid=$(pgrep -P "$job")
    eventually shows_inlined
}

# usage: are_possible STACKS WHOLE <FOLDED
are_possible() {
    awk -v needed="$1" -v whole="$2" -f "$programs/churn.awk"
}

@test "while the GC moves and frees functions, hardly any stack is impossible" {
    start_node churn.js
    sample_cpu_time 300 sample "$pid" 100 0.25 --on-cpu
    are_possible 4000 3000 <out
}

# How many frames are lost depends on how late the tracer reads them.
@test "a tracer's older copies of the stack cost frames, but give no wrong names" {
    need_bpf
    start_node churn.js
    attach fsusage --stacks --json "$pid"
    works_for "$pid" 200
    kill "$job"
    wait "$job"
    jq -r 'select(.call == "access" or .call == "faccessat") | .stack | reverse
        | map("\(.function) (\(.file // "")\(if .line then ":\(.line)" else "" end))") | "node;" + join(";") + " 1"' out >folded
    are_possible 100 0 <folded
    grep -q ';leaf_[0-9]* .*;existsSync ' folded
}

all_are_idle() {
    ptop --why "$pid" --json | holds '.findings | length > 0 and all(.stuck == false and all(.waits[]; .wait == "idle"))'
}

@test "event loops and pools that wait for work are idle" {
    need_namespace
    start_node idle.js
    eventually all_are_idle
    has_small_report
}

@test "a text tells scripts of one name apart" {
    need_runtime node
    mkdir -p cart node_modules/a/node_modules/@shop/till/lib
    echo "exports.pay = () => require('../node_modules/a/node_modules/@shop/till/lib').ring()" >cart/index.js
    echo "exports.ring = () => { console.log('ready', process.pid); for (;;); }" >node_modules/a/node_modules/@shop/till/lib/index.js
    echo "require('./cart').pay()" >main.js
    start "$runtime_bin/node" main.js
    has_names() {
        sample "$pid" 0.1 --format folded |
            grep -qE '\(node:internal/modules/cjs/loader:.*\(main.js:1\);.*\(cart/index.js:1\);.*\(@shop/till/lib/index.js'
    }
    eventually has_names
    has_small_report
    grep -q '(in .node.)  cart/index.js:1$' report
}

@test "an unknown version gets native frames and one line" {
    need_sampling
    cat >future.c <<'END'
#include <stdio.h>
#include <unistd.h>
int v8dbg_TaggedSize = 8, _ZN2v88internal7Version6major_E = 99;
int main(void) { printf("ready %d\n", getpid()); fflush(stdout); pause(); return 0; }
END
    gcc -rdynamic -o future future.c
    start ./future
    sample "$pid" 0.1 --format folded >out 2>err
    grep -q ';main;' out
    [ "$(grep -c 'V8 99.0, which is not known' err)" -eq 1 ]
}

@test "damaged memory costs frames, and nothing worse" {
    start_blocked
    survives_mangled_memory "${MANGLE_ROUNDS:-300}"
}
