# shellcheck shell=bash disable=SC2154
# The checks that are the same for shop.php and shop.pl. A test file sets `interpreter` and `script`.
# shellcheck source=tests/runtimes.bash
source "$(dirname "${BASH_SOURCE[0]}")/runtimes.bash"

# For a copy of the interpreter, which may look for its libraries beside itself.
library_path() {
    ldd "$runtime_bin/$interpreter" | awk -v root="${RUNTIME_ROOT:-none}" 'index($3, root) == 1 { sub("/[^/]*$", "", $3); print $3 }' |
        sort -u | paste -sd:
}

# usage: start_shop MODE [PREFIX...]. An ordinary user can read the copy.
start_shop() {
    need_runtime "$interpreter"
    cp "$programs/$script" .
    start "${@:2}" "$runtime_bin/$interpreter" "${interpreter_options[@]}" "$script" "$1"
}

line_of() {
    grep -n "$1" "$programs/$script" | cut -d: -f1
}

# usage: order_of_frames [OPTION]: outermost first, the program's by function and others by file.
order_of_frames() {
    sample --once "$@" --format json "$pid" |
        jq -r '[.stacks[0].frames[] | if .runtime then .function else .module | sub(".*/"; "") end] | join(" ")'
}

is_asleep() {
    eventually sleeps_in "$pid" nanosleep
}

# usage: main_frames <JSON: those of the runtime in the main thread, as frames_of gives them.
main_frames() {
    frames_of "$(cat "/proc/$pid/comm")"
}

# usage: equals_own_dump [PREFIX...]
equals_own_dump() {
    is_asleep
    "$@" sample --once --format json "$pid" | main_frames | diff expected -
}

# Starts it in a PID namespace of its own, where it lies in a folder that others see as empty.
start_shop_in_container() {
    need_namespace
    mkdir inside
    # shellcheck disable=SC2016
    start_shop "$1" unshare --pid --fork --mount-proc --kill-child sh -c \
        'mount -t tmpfs tmpfs inside && cp -L "$1" inside/program && shift && LD_LIBRARY_PATH=$0 exec inside/program "$@"' "$(library_path)"
    [ "$pid" -eq 1 ]
    pid=$(pgrep -P "$job")
}

# usage: has_only_possible_stacks PATTERN [PREFIX...], in the mode "calls". A stack is impossible if it has
# functions of both families, or a leaf without make_calls, or matches PATTERN. Lest dropping them be
# a way to pass, only whole stacks count towards the 4,000 that are required, and some must reach the leaves.
has_only_possible_stacks() {
    collect_samples 4000 make_calls 120 "${@:2}" sample --on-cpu "$pid" 100 0.25
    sed -E 's/ \([^;]*\)//g' out | awk -v pattern="$1" '/make_calls/ { whole += $NF } /leaf_/ { leaves += $NF }
        /_a[; ]/ && /_b[; ]/ || /leaf_/ && !/make_calls/ || $0 ~ pattern { print; impossible += $NF }
        END { print impossible + 0, "impossible and", leaves, "in leaves, of", whole
            exit !leaves || impossible * 1000 >= whole }'
}

# usage: has_only_native_frames NOTE
has_only_native_frames() {
    is_asleep
    sample --once --format json "$pid" >out 2>err
    holds 'all(.stacks[].frames[]; .runtime | not) and any(.stacks[].frames[]; .module // "" | endswith("/unknown"))' <out
    [ "$(grep -c "$1" err)" -eq 1 ]
}
