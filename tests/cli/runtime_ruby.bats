#!/usr/bin/env bats
# Ruby's frames, threads, GVL and waits.
# shellcheck disable=SC2119
# shellcheck source=tests/runtimes.bash
source "$BATS_TEST_DIRNAME/../runtimes.bash"

ruby=("$runtime_bin/ruby" -W0)

# usage: start_ruby 'SCRIPT ARGUMENT' [PREFIX...]. An ordinary user can read the copy.
start_ruby() {
    local words
    need_runtime ruby
    read -ra words <<<"$1"
    cp "$programs/${words[0]}" .
    start "${@:2}" "${ruby[@]}" "${words[@]}"
}

line_of() {
    grep -n "$2" "$programs/$1" | cut -d: -f1
}

# usage: equals_own_dump [PREFIX...]: for each thread of blocked.rb.
equals_own_dump() {
    local name
    "$@" sample --once --format json "$pid" >out
    grep -v '^ready' "$log" >expected
    [ "$(cut -f1 expected | uniq | wc -l)" -eq 20 ]
    cut -f1 expected | uniq | while read -r name; do
        frames_of "$name" <out | sed "s/^/$name\t/"
    done | diff expected -
}

# Ruby's threads have all blocked by its own account. This waits until the kernel agrees.
is_asleep() {
    ! grep -L '^State:.S' "/proc/$pid"/task/*/status | grep -q .
}

start_blocked() {
    start_ruby "blocked.rb $1" "${@:2}"
    eventually is_asleep
}

# usage: order_of_frames THREAD [OPTION]: outermost first, Ruby's by method and others by file.
order_of_frames() {
    sample --once "${@:2}" --format json "$pid" | jq -r --arg name "$1" '
        (.threads[] | select(.name == $name) | .tid) as $tid | .stacks[] | select(.tid == $tid)
        | [.frames[] | if .runtime then .function | sub(".*[ #.]"; "") else .module | sub(".*/"; "") end] | join(" ")' |
        tee /dev/stderr
}

has_shares() {
    sample_shop
    has_shop_shares price_items add_tax <out
}

# usage: waits_so THREAD TEST: it is true of that thread's wait, in the analysis in `out`.
waits_so() {
    holds "any(.findings[0].waits[]; any(.threads[]; .thread_name == \"$1\") and $2)" <out
}

# usage: has_only_possible_stacks [PREFIX...], of churn.rb. Lest dropping them be a way to pass, only whole
# stacks count towards the 3,000 that are required, and each of the deepest methods must be seen.
has_only_possible_stacks() {
    collect_samples 3000 'churn .churn.rb[^[]*$' 150 "$@" sample --on-cpu "$pid" 100 0.25
    sed -E 's/ \([^;]*\)//g; s/[A-Za-z]+#//g; s/block in /^/g' out | awk '
        BEGIN {
            split("churn>a churn>b churn>c churn>d churn>e a>a1 a1>a11 a1>a12 a12>to_s b>b1 b1>times times>^b1 \
                ^b1>b11 b11>digits c>c1 c>c2 c1>each each>^c1 ^c1>c11 c2>gcd d>d1 d1>^d ^d>d2 e>e1 e1>e11 e11>raise", list, " +")
            for (i in list) possible[list[i]] = 1
        }
        { count = $NF; sub(/ [0-9]+$/, "") }
        sub(/.*;churn;/, "churn;") {
            if (!/changed while/) whole += count
            depth = split($0, names, ";")
            for (i = 2; i <= depth; i++) {
                if (names[i] !~ /^\^?([a-e][0-9]*|to_s|times|digits|each|gcd|raise)$/) continue
                seen[names[i]] = 1
                if (!((names[i - 1] ">" names[i]) in possible)) { print $0, count; impossible += count; break }
            }
        }
        END {
            print impossible + 0, "impossible, of", whole
            exit impossible * 1000 >= whole || !seen["a12"] || !seen["digits"] || !seen["^c1"]
        }'
}

@test "ruby: blocked threads equal Thread#backtrace, also for an ordinary user and with ptrace" {
    need_user_sampling
    start_blocked '' "${as_user[@]}"
    equals_own_dump
    equals_own_dump "${as_user[@]}"
    sample --once --source ptrace --format json "$pid" | frames_of in_blocks | diff - <(grep ^in_blocks expected | cut -f2)
}

@test "ruby: a child that has forked" {
    start_blocked fork
    started+=("$pid")
    equals_own_dump
}

@test "ruby: in a container, where its library is in a folder that others see as empty" {
    need_namespace
    need_runtime ruby
    mkdir inside
    # shellcheck disable=SC2016
    start_ruby blocked.rb unshare --pid --fork --mount-proc --kill-child sh -c \
        'mount -t tmpfs tmpfs inside && cp "$0" inside && RUBYLIB=$1 LD_PRELOAD=$(echo "$PWD"/inside/*) && shift && export RUBYLIB LD_PRELOAD && exec "$@"' \
        "$(ldd "$runtime_bin/ruby" | awk '/libruby/ { print $3 }')" "$("${ruby[@]}" -e 'print $:.join(":")')"
    [ "$pid" -eq 1 ]
    pid=$(pgrep -P "$job")
    grep -q inside/libruby "/proc/$pid/maps"
    eventually is_asleep
    equals_own_dump
}

@test "ruby: extensions' frames are in their place, and the interpreter's only with --native" {
    start_blocked ''
    order_of_frames extensions |
        grep -E '^(<main> )+each_line (stringio.so )+<main> (generate )+(generator.so )+to_json (generator.so )+sleep libc'
    order_of_frames main | grep -E '^<main> sleep libc'
    order_of_frames extensions --native |
        grep -E 'libruby[^ ]* (<main> )+each_line (libruby[^ ]* )+(stringio.so )+(libruby[^ ]* )+<main> .* sleep libruby'
}

@test "ruby: the shares are 70 and 30, and the busy thread has the GVL" {
    start_ruby 'shop.rb busy'
    has_shares
    reports_line_of shop.rb
    sample --format json "$pid" 0.2 |
        holds ".threads | any(.tid == $pid and .gil_samples > 0) and any(.name == \"await_orders\" and .gil_samples == null)"
}

@test "ruby: an ordinary user gets a running stack, with perf events and with ptrace" {
    need_user_sampling
    start_ruby 'shop.rb busy' "${as_user[@]}"
    user_gets_running_stack "checkout [^;]*;[^;]*price_items [^;]*;[^;]*burn [^;]*;[^;]*times [^;]*;block in [^;]*burn \(shop.rb:$(line_of shop.rb rounds.times)\) [0-9]+$"
}

@test "ruby: short calls give no impossible stacks" {
    need_user_sampling
    start_ruby churn.rb "${as_user[@]}"
    has_only_possible_stacks "${as_user[@]}"
    has_only_possible_stacks
}

@test "ruby: code that the GC has freed or moved lends its name to no other" {
    need_user_sampling
    start_ruby evals.rb "${as_user[@]}"
    collect_samples 1000 'm[0-9]+ ' 100 "${as_user[@]}" sample "$pid" 100 0.25
    grep -E 'm[0-9]+ \(' out >seen
    [ "$(wc -l <seen)" -gt 100 ]
    # In each stack, all the numbers in those names and places are equal.
    sed -E 's/ [0-9]+$//; s/(evals.rb|<internal[^;]*>):[0-9]+//g; s/^[^;]*;//; s/(^|;)[^(]*(;|$)/;/g; s/\([0-9] levels\)//g; s/[^0-9]+/ /g' seen |
        awk '{ for (i = 2; i <= NF; i++) if ($i != $1) { print; wrong = 1 } } END { exit wrong }'
}

@test "ruby: code that YJIT has compiled" {
    need_runtime ruby
    "${ruby[@]}" --yjit -e 'exit RubyVM::YJIT.enabled?' || skip 'this Ruby has no YJIT'
    ruby+=(--yjit --yjit-call-threshold=1)
    start_blocked ''
    equals_own_dump
    order_of_frames in_blocks | grep -E '^(<main> )+public_send in_blocks [a-z_ ]* sleep libc'
    start_ruby 'shop.rb busy'
    has_shares
}

@test "ruby: an extension that is running is shown under its method" {
    need_user_sampling
    start_ruby 'extension.rb digest' "${as_user[@]}"
    collect_samples 200 checksum 30 "${as_user[@]}" sample "$pid" 100
    awk '/checksum/ { all += $NF } /^[^;]*;block in <main> [^;]*;[^;]*each_line [^;]*;[^;]+;block [^;]*;[^;]*checksum [^;]*;[^;]*update \(extension.rb:[0-9]+\);[^[]/ { seen += $NF }
        END { print seen, "of", all; exit seen <= all / 2 }' out || { cat out && false; }
}

# usage: count_perf_events DEPTH: those that sample has for a busy thread, into the file DEPTH.
count_perf_events() {
    # shellcheck disable=SC2016
    start "${ruby[@]}" -e 'def down(n) = n > 0 ? down(n - 1) : ($stdout.syswrite "ready #{$$}\n"; loop {})' -e "down($1)"
    attach sample "$pid" 100
    works_for "$pid" 30
    find "/proc/$job/fd" -lname '*perf_event*' | wc -l >"$1"
    kill "$job" "$pid"
}

@test "ruby: a stack too deep for BPF's time budget does not get its thread sampled twice" {
    need_bpf
    need_runtime ruby
    count_perf_events 0
    count_perf_events 1000
    [ "$(cat 0)" -gt 0 ]
    diff 0 1000
}

@test "ruby: a thread that waits for the GVL, and its holder" {
    start_ruby 'extension.rb gvl'
    eventually sleeps_in "$pid" nanosleep
    sample --format json "$pid" 0.2 |
        holds '.threads | any(.name == "holder" and .gil_samples > 0) and any(.name == "waiter" and .gil_wait_samples > 0)'
}

@test "ruby: locks and joins name their owners, and waits for work are idle" {
    start_blocked ''
    ptop --json --why "$pid" >out
    waits_so mutex '.lock.type == "Mutex" and .holders[0].thread_name == "main"'
    waits_so monitor '.lock.type == "Monitor" and .holders[0].thread_name == "main"'
    waits_so join '.wait == "join" and .holders[0].thread_name == "mutex"'
    for name in queue sized_queue condition monitor_condition in_blocks; do
        waits_so $name '.wait == "idle"'
    done
    holds '.findings[0].stuck != true' <out
}

@test "ruby: a deadlock" {
    start_ruby 'shop.rb deadlock'
    eventually is_asleep
    ptop --json --why "$pid" >out
    holds '.findings[0].cause == "deadlock"' <out
    waits_so refund '.holders[0].thread_name == "restock"'
    reports_line_of shop.rb
}

@test "ruby: a recording needs no process" {
    start_ruby 'shop.rb busy'
    records_shop shop.rb
}

@test "ruby: an unknown version, or a layout that does not fit, gets native frames and a note" {
    local library version
    need_runtime ruby
    library=$(ldd "$runtime_bin/ruby" | awk '/libruby/ { print $3 }')
    for version in '3.9 is not a known version' "$("${ruby[@]}" -e 'print RUBY_VERSION < "3.3" ? 3.3 : 3.1') has an unknown layout"; do
        rm -f libruby.so
        cp "$library" libruby.so
        # Constants have the same offset in the file as in memory.
        printf '%s\0' "${version%% *}" |
            dd of=libruby.so bs=1 conv=notrunc seek=$((0x$(nm -D libruby.so | awk '$3 == "ruby_version" { print $1 }')))
        # shellcheck disable=SC2016
        start env LD_PRELOAD="$work/libruby.so" "${ruby[@]}" --disable-gems -e '$stdout.syswrite "ready #{$$}\n"; sleep 60'
        eventually is_asleep
        sample --once --format json "$pid" >out 2>err
        holds 'all(.stacks[].frames[]; .runtime | not) and any(.stacks[].frames[]; .module // "" | test("libruby"))' <out
        [ "$(grep -c "Ruby $version" err)" -eq 1 ]
    done
}

@test "ruby: damaged memory" {
    start_blocked ''
    survives_mangled_memory "${MANGLE_ROUNDS:-100}"
}
