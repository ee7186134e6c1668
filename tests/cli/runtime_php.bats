#!/usr/bin/env bats
# PHP's frames, on the command line and in FPM.
# shellcheck disable=SC2034,SC2119,SC2154
# shellcheck source=tests/shop.bash
source "$BATS_TEST_DIRNAME/../shop.bash"

interpreter=php script=shop.php
impossible='(str_repeat|leaf_.);Shop|make_calls;[^;]*leaf|named_.;(array_map|str_repeat)|_a;str_repeat|_b;array_map'

# usage: use_opcache JIT
use_opcache() {
    need_runtime php
    interpreter_options=(-d opcache.enable_cli=1 -d opcache.file_update_protection=0 -d opcache.jit_buffer_size=16M -d "opcache.jit=$1")
    "$runtime_bin/php" -m | grep -q OPcache || interpreter_options+=(-d zend_extension=opcache)
    "$runtime_bin/php" "${interpreter_options[@]}" -r 'exit(opcache_get_status()["jit"]["on"] ? 0 : 1);' ||
        skip "it needs opcache with the JIT"
}

# Starts one worker, which listens on ./socket.
start_fpm() {
    local fpm=$runtime_bin/../sbin/php-fpm
    need_runtime php
    [ -x "$fpm" ] || fpm+=$("$runtime_bin/php" -r 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;')
    [ -x "$fpm" ] || skip 'it needs php-fpm'
    command -v cgi-fcgi || skip 'it needs cgi-fcgi'
    printf '%s\n' '[global]' "error_log = $work/fpm.log" '[shop]' "listen = $work/socket" 'pm = static' 'pm.max_children = 1' >fpm.conf
    background "$fpm" --nodaemonize --allow-to-run-as-root --fpm-config fpm.conf -d output_buffering=0 "$@"
    eventually pgrep -P "$job"
    worker=$(pgrep -P "$job")
    started+=("$worker")
}

# usage: request SCRIPT QUERY
request() {
    exec env -i REQUEST_METHOD=GET SCRIPT_FILENAME="$work/$1" QUERY_STRING="$2" cgi-fcgi -bind -connect "$work/socket"
}

@test "php: a blocked stack equals debug_backtrace(), also for an ordinary user" {
    need_user_sampling
    start_shop blocked "${as_user[@]}"
    equals_own_dump
    equals_own_dump "${as_user[@]}"
    # The native frames end at the fiber's start, but none of PHP's is missing.
    order_of_frames | grep '^{main} require'
    reports_line_of $script
}

@test "php: the shares are 70 and 30, and the innermost line is the current one" {
    start_shop busy
    sample_shop
    has_shop_shares price_items add_tax <out
    # The frame's own copy of the line never moves in this loop, whose head is the line before.
    sed -nE 's/.*burn \(shop.php:([0-9]+)\).*/\1/p' out | jq -s . |
        holds 'map(. - $hot) | contains([-1, 0]) and all(fabs <= 3)' --argjson hot "$(line_of 'the hot line')"
    reports_line_of $script
}

@test "php: an ordinary user gets a running stack, with perf events and with ptrace" {
    need_user_sampling
    start_shop busy "${as_user[@]}"
    user_gets_running_stack ';\{main\} .*checkout .*price_items .*burn \(shop.php:[0-9]+\) [0-9]+$'
}

@test "php: short calls give no impossible stacks" {
    need_user_sampling
    start_shop calls "${as_user[@]}"
    has_only_possible_stacks "$impossible" "${as_user[@]}"
}

@test "php: a statement that blocks has its own line" {
    need_runtime php
    mkfifo pipe
    exec 8<>pipe
    background "$runtime_bin/php" "$programs/shop.php" echo >pipe
    pid=$job
    eventually sleeps_in "$pid" pipe_w
    [ "$(sample --once --format json "$pid" | main_frames | head -1)" = "Shop\\fill_stdout shop.php:$(line_of 'the blocked line')" ]
}

@test "php: an instruction in the engine's cold part has its line too" {
    need_runtime php
    start "$runtime_bin/php" -r 'echo "ready " . getmypid() . "\n";
        for (;;);'
    sample_cpu_time 10 sample "$pid" 100
    grep -F '{main} (Command line code:2)' out
}

@test "php: an extension's frames are in their place, and the engine's only with --native" {
    start_shop extension
    equals_own_dump
    shared=$(grep -q /iconv.so "/proc/$pid/maps" && echo '(iconv.so )+' || true)
    order_of_frames | grep -E "^\{main\} Shop.convert iconv ${shared}Shop.await_orders sleep libc"
    order_of_frames --native | grep -E '^php.* \{main\} Shop.convert iconv .*php[^ ]* Shop.await_orders sleep php'
}

@test "php: opcache and both JITs keep the names" {
    for jit in function tracing; do
        use_opcache $jit
        start_shop blocked
        equals_own_dump
        start_shop calls
        has_only_possible_stacks "$impossible"
        kill "$pid"
    done
}

@test "php: a request to FPM equals debug_backtrace(), and an idle worker has native frames" {
    start_fpm -d opcache.file_update_protection=0
    eventually sleeps_in "$worker" 'accept\|wait_for_more_packets'
    sample --once --format json "$worker" | holds 'all(.stacks[].frames[]; .runtime | not)'
    cp "$programs/shop.php" .
    background request shop.php blocked >/dev/null
    pid=$worker
    equals_own_dump
}

@test "php: functions of two requests at the same addresses keep their own names" {
    start_fpm -d opcache.enable=0
    pid=$worker
    for name in one two; do
        echo "<?php function $name() { usleep(100000); } $name();" >$name.php
    done
    attach sample --format json "$pid" 100
    for name in one two one two one two one two; do
        (request $name.php '')
    done
    kill "$job"
    wait "$job"
    holds '[.stacks[].frames[] | select(.function == "one" or .function == "two") | "\(.function) \(.file | sub(".*/"; ""))"]
        | unique == ["one one.php", "two two.php"]' <out
}

@test "php: in a container" {
    start_shop_in_container blocked
    equals_own_dump
}

@test "php: a recording needs no process" {
    start_shop busy
    records_shop $script
}

@test "php: an unknown version gets native frames and a note" {
    need_runtime php
    API=$("$runtime_bin/php" -i | sed -n 's/^PHP Extension => //p') \
        perl -0777 -pe '$api = pack "V", $ENV{API}; s/\Q$api/pack "V", 20990101/ge' "$runtime_bin/php" >unknown
    chmod +x unknown
    start env LD_LIBRARY_PATH="$(library_path)" ./unknown -n "$programs/shop.php" blocked
    has_only_native_frames 'PHP with the module API 20990101 is not known'
}

@test "php: damaged memory" {
    start_shop blocked
    is_asleep
    survives_mangled_memory "${MANGLE_ROUNDS:-300}"
}
