#!/usr/bin/env bats
# Go's frames and goroutines.
# shellcheck disable=SC2016,SC2154

load ../runtimes

# Since 1.20, the first build includes Go's library.
export BATS_TEST_TIMEOUT=600

# usage: build NAME SOURCE FLAG...: once for this file, where any user can run it. Most are built
# position-independent, since each mode has Go compile its library anew.
build() {
    need_runtime go
    [ -x "$built/$1" ] ||
        (cd "$programs" && GOCACHE=${RUNTIME_ROOT:-$built}/go-cache GO111MODULE=off CC=gcc CGO_ENABLED=1 \
            "$runtime_bin/go" build -o "$built/$1" "${@:3}" "./$2")
}

setup_file() {
    built=$(mktemp -d)
    chmod 755 "$built"
    export built
}

teardown_file() {
    rm -rf "$built"
}

# usage: start_shop MODE [PREFIX...]: the stripped build.
start_shop() {
    build shop shop.go -buildmode=pie -ldflags='-s -w'
    start "${@:2}" "$built/shop" "$1" 2>dump
}

start_cgo() {
    build cgo cgo -buildmode=pie
    start "${@:2}" "$built/cgo" "$1" 2>dump
}

# Go's dump, as a sorted line for each goroutine: its state, and its frames from the innermost.
dumped_goroutines() {
    awk '/^goroutine [1-9]/ { state = $0; gsub(/^[^[]*\[|, [0-9]+ minutes|\]:$/, "", state); line = state; next }
        line && /^\t/ { sub(/.*\//, "", $1); line = line ";" name " " $1; next }
        line && /^$/ { print line; line = "" }
        { name = $0; sub(/\([^(]*\)$| in goroutine [0-9]+$/, "", name) }' dump | sort
}

# The same from sample's JSON. Of the threads, those that run a goroutine are in a system call.
sampled_goroutines() {
    jq -r '(.threads | INDEX(.tid)) as $threads | .stacks[] | $threads[.tid | tostring] as $thread
        | select(any(.frames[]; .function == "runtime.goexit")) | range($thread.tasks // 1) as $_
        | [if .tid < 0 then $thread.name | capture("\\[(?<state>.*)\\]").state else "syscall" end,
            (.frames | reverse[] | select(.runtime) | "\(.function) \(.file | sub(".*/"; "")):\(.line)")]
        | join(";")' | sort
}

# The dump begins a system call where it left the scheduler, a frame or two before the kernel.
without_system_call_frames() {
    sed -E 's/^syscall;.*;syscall\.Read /syscall;syscall.Read /'
}

matches_dump() {
    sample --once --format json "$pid" | sampled_goroutines | without_system_call_frames >sampled
    grep -q '^syscall;syscall.Read ' sampled && grep -q '^sleep;.*main.main' sampled
}

# usage: equals_own_dump PROGRAM. Before 1.19 the dump has the runtime's frames only on request.
equals_own_dump() {
    start env GOTRACEBACK=system "$1" waiting 2>dump
    eventually matches_dump
    kill -QUIT "$pid"
    eventually has_ended "$pid"
    dumped_goroutines | without_system_call_frames | diff - sampled
    [ "$(grep -c 'created by main.startWaiting shop.go' sampled)" -eq 14 ]
    grep -F 'main.shelf[...].take shop.go' sampled
    grep -E ';panic panic.go:.*;runtime.sigpanic .*;main.fault ' sampled
}

# usage: weight PATTERN: the samples in `out` whose stack, without files and lines, matches.
weight() {
    sed 's/ ([^ ]*)\([; ]\)/\1/g' out | grep -E "$1" | awk '{ sum += $NF } END { print sum + 0 }'
}

has_shares() {
    has_shop_shares 'main.checkout \\(shop.go:[0-9]+\\);main.priceItems \\(shop.go:[0-9]+\\);main.burn' \
        'main.addTax' <out
}

shows_crowd() {
    "${@:2}" sample --once "$pid" >out
    grep -E "^    $1 $1 goroutines \[chan receive\]: [0-9]+, [0-9]+, [0-9]+, \.\.\.$" out
}

@test "blocked goroutines equal the dump on SIGQUIT, in a stripped program" {
    build shop-fixed shop.go -ldflags='-s -w'
    equals_own_dump "$built/shop-fixed"
}

@test "they do so too in a position-independent one that lld has linked" {
    command -v ld.lld || skip 'it needs lld'
    build shop-pie shop.go -buildmode=pie -ldflags='-linkmode=external -extldflags=-fuse-ld=lld'
    equals_own_dump "$built/shop-pie"
}

@test "a busy goroutine has its shares, its inlined calls and its creator" {
    start_shop busy
    sample_shop
    has_shares
    [ $(($(weight ';created by main.main;runtime.goexit;main.checkout;') * 100)) -ge $(($(weight '^shop.*main.checkout') * 99)) ]
    sample "$pid" 1 >out
    grep -E 'main.priceItems  \(in shop\)  shop.go:[0-9]+  \[inlined\]' out
    grep -E 'runtime.chanrecv1  \(in shop\)  from main.awaitOrders  \(in shop\)  1000 tasks' out
    [ "$(wc -c <out)" -lt 12000 ]
}

@test "an ordinary user gets the same, also by ptrace, and --native changes nothing" {
    need_user_sampling
    start_shop busy "${as_user[@]}"
    shows_crowd 1000 "${as_user[@]}"
    for option in --native --source=ptrace; do
        sample_cpu_time 20 "${as_user[@]}" sample "$pid" 100 "$option"
        [ "$(weight ';created by main.main;runtime.goexit;main.checkout;main.priceItems;main.burn')" -gt 0 ]
        [ "$(weight '^1000 goroutines.*;created by main.startCustomers;.*;main.awaitOrders;')" -gt 0 ]
    done
}

@test "100,000 equal goroutines are one entry" {
    start_shop crowd
    eventually shows_crowd 100000
    [ "$(wc -c <out)" -lt 12000 ]
}

@test "each goroutine's lock is known by its address, and those of a deadlock are found" {
    start_shop waiting
    sample "$pid" 0.1 >out
    grep -E "^    $(sed -n 's/^till //p' "$log"), held by an unknown owner: goroutine [0-9]+ \[[^]]*\] waited" out
    grep -E "^    $(sed -n 's/^ledger //p' "$log"), held by an unknown owner: goroutine .* and others" out
    [ "$(grep -c 'held by an unknown owner' out)" -eq 2 ]
    start_shop deadlock
    sample "$pid" 1 >out
    [ "$(grep -c 'waits for the sync.Mutex at 0x' out)" -eq 2 ]
    [ "$(wc -c <out)" -lt 12000 ]
}

@test "no stack mixes two goroutines or two moments, while they start, grow and end" {
    start_shop churn
    sample_cpu_time 150 sample "$pid" 100 0.25
    local whole='created by main.start(Left|Right);runtime.goexit;main.start\1\.[a-z]+1(;main.grow\1)+(;[^m].*)? [0-9]+$'
    local all=$(($(weight 'main.grow(Left|Right)') - $(weight '\[stack cut\]')))
    local creatorless=$(($(weight '^[^;]*;runtime.goexit;main.start(Left|Right)\.[a-z]+1(;main.grow\1)+(;[^m].*)? [0-9]+$')))
    echo "$all samples, of which $(weight "$whole") are whole and $creatorless lack a creator"
    [ "$(weight "$whole")" -gt 500 ]
    [ $(((all - creatorless - $(weight "$whole")) * 1000)) -lt "$all" ]
    [ "$(weight 'Left.*main.[a-z]+Right|Right.*main.[a-z]+Left')" -eq 0 ]
    [ "$(weight 'runtime.morestack;runtime.newstack;runtime.copystack')" -gt 0 ]
}

@test "a thread that has woken and gone back to the same sleep gets no stack of both moments" {
    start_cgo naps
    sample_cpu_time 10 sample "$pid" 100
    [ "$(weight 'main.nap(Left|Right)')" -gt 0 ]
    [ "$(weight 'napLeft.*napRight|napRight.*napLeft')" -eq 0 ]
}

shows_nested_calls() {
    local descend='main._Cfunc_c_descend;runtime.cgocall;runtime.asmcgocall;c_descend'
    local to_go='goCallback;crosscall2;(runtime.cgocallback[g1]*;)+_cgoexp_[^;]*;main.goCallback'
    sample --once --format folded "$pid" >out
    [ "$(weight ";created by main.main;runtime.goexit;main.nested;($descend;$to_go;){2}$descend;pause")" -eq 1 ]
}

@test "a blocked thread is followed from C to Go and back, twice over" {
    start_cgo nested
    eventually shows_nested_calls
}

to_c='main._Cfunc_c_choose;runtime.cgocall;runtime.asmcgocall;c_choose'
from_callback='main.callback;.*;runtime.asmcgocall;c_descend;goCallback;crosscall2;.*;main.goCallback'

# usage: sample_cgo MODE HUNDREDTHS [PREFIX...]
sample_cgo() {
    start_cgo "$1" "${@:3}"
    sample_cpu_time "$2" "${@:3}" sample "$pid" 100 0.25
    kill "$pid"
}

@test "without BPF, a running thread gets its other stack only if that is proven or marked as a guess" {
    need_user_sampling
    start_cgo long "${as_user[@]}"
    "${as_user[@]}" sample "$pid" 1 --format json | holds '[.stacks[] | select(any(.frames[]; .function == "c_left"))]
        | max_by(.count).frames | any(.function == "main.goLeft") and all(.guessed | not)'
    kill "$pid"
    sample_cgo short 30 "${as_user[@]}"
    [ "$(weight "created by main.main;.*;main.goLeft;$to_c;c_left")" -gt 0 ]
    sample_cgo callback 30 "${as_user[@]}"
    [ "$(weight "$from_callback")" -gt 0 ]
    sample_cgo alternate 100 "${as_user[@]}"
    [ "$(weight 'runtime.asmcgocall;c_choose;c_(left|right)')" -gt 2000 ]
    [ $(($(weight 'goLeft.*c_right|goRight.*c_left') * 1000)) -lt "$(weight ';c_choose')" ]
}

# The first samples come before the plan is in place.
@test "with BPF, it has both stacks of the sample's moment" {
    need_bpf
    sample_cgo alternate 100
    [ $(($(weight "goLeft;$to_c;c_left|goRight;$to_c;c_right") * 2)) -gt "$(weight ';c_choose;c_')" ]
    [ "$(weight 'goLeft.*c_right|goRight.*c_left')" -eq 0 ]
    sample_cgo callback 30
    [ "$(weight "$from_callback")" -gt 0 ]
}

@test "a library in Go is read as a program is" {
    build libcgo.so cgo -buildmode=c-shared
    echo 'void goCallback(int); int main(void) { goCallback(1); }' | cc -xc - -o host -L"$built" -lcgo -Wl,-rpath,"$built"
    background ./host
    eventually sh -c 'sample --once --format folded "$1" | grep ";main;goCallback;crosscall2 .*;main.goCallback (main.go:.*;c_descend;pause"' - "$job"
    sample --once "$job" | grep -E '^    1 goroutine [0-9]+ \[force gc \(idle\)\]'
}

@test "a signal handler's stack goes on in the code that it has interrupted" {
    start_cgo handler
    eventually sh -c 'sample --once --format folded "$1" | grep "main.handler.*;c_fault.*;runtime.sigtramp.*;c_handle"' - "$pid"
}

@test "a program in its own PID and mount namespace is read from outside" {
    need_namespace
    build cgo cgo -buildmode=pie
    mkdir private
    start unshare --pid --fork --mount-proc --kill-child \
        sh -c 'mount -t tmpfs none private && cp "$1" private && exec private/cgo nested' - "$built/cgo"
    pid=$(tr -d ' ' <"/proc/$job/task/$job/children")
    eventually shows_nested_calls
}

@test "a recording has the names, lines and code after the program has gone" {
    build shop shop.go -buildmode=pie -ldflags='-s -w'
    cp "$built/shop" .
    start ./shop busy
    background prof record --verbose -o shop.recording "$pid" 2>err
    eventually grep -q 'attached to' err
    works_for "$pid" 30
    kill -KILL "$pid"
    wait "$job"
    rm shop
    prof report shop.recording --format folded >out
    grep -E 'created by main.main \(shop.go:[0-9]+\);.*;main.priceItems \(shop.go:[0-9]+\);main.burn \(shop.go' out
    prof annotate shop.recording main.burn >out
    grep -F 'sink += i' out
    prof annotate shop.recording main.burn --json | holds '.instructions | length > 3'
}

@test "an unknown version gets native frames and a note" {
    build cgo cgo -buildmode=pie
    local place
    cp "$built/cgo" future
    place=$(LC_ALL=C grep -obUaP '\xff Go buildinf:\x08' future | cut -d: -f1)
    printf go1.99 | dd of=future bs=1 seek=$((place + 33)) conv=notrunc status=none
    start ./future callback
    sample "$pid" 0.2 >out
    [ "$(grep -c 'Go 1.99 is not a known version' out)" -eq 1 ]
    grep -F goCallback out
    run ! grep 'goroutine\|created by' out
}

@test "damaged memory does no harm" {
    start_shop waiting
    survives_mangled_memory "${MANGLE_ROUNDS:-100}"
    start_cgo nested
    survives_mangled_memory "${MANGLE_ROUNDS:-100}"
}
