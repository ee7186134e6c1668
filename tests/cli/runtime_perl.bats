#!/usr/bin/env bats
# Perl's frames.
# shellcheck disable=SC2034,SC2119,SC2154
# shellcheck source=tests/shop.bash
source "$BATS_TEST_DIRNAME/../shop.bash"

interpreter=perl script=shop.pl
impossible='leaf_.;main|(make_calls|callback_a);main::leaf|_.;main::(named|dynamic|callback)|(named_.|_b);main::__ANON__'

has_three_dumps() {
    [ "$(cat expected.* | grep -c '^(main)')" -eq 3 ]
}

@test "perl: a blocked stack equals caller(), also for an ordinary user" {
    need_user_sampling
    start_shop blocked "${as_user[@]}"
    equals_own_dump
    equals_own_dump "${as_user[@]}"
    reports_line_of $script
}

@test "perl: the shares are 70 and 30" {
    start_shop busy
    sample_shop
    has_shop_shares price_items add_tax <out
    reports_line_of $script
}

@test "perl: an ordinary user gets a running stack, with perf events and with ptrace" {
    need_user_sampling
    start_shop busy "${as_user[@]}"
    user_gets_running_stack ";\(main\) .*checkout .*price_items .*burn \(shop.pl:$(line_of 'the hot line')\) [0-9]+$"
}

@test "perl: short calls give no impossible stacks" {
    need_user_sampling
    start_shop calls "${as_user[@]}"
    has_only_possible_stacks "$impossible" "${as_user[@]}"
    has_only_possible_stacks "$impossible"
}

@test "perl: XS frames are in their place, and the interpreter's only with --native" {
    start_shop xs
    equals_own_dump
    order_of_frames | grep -E '^\(main\) main::find_order (Util.so )+main::__ANON__ main::await_orders libc'
    order_of_frames --native | grep -E 'perl[^ ]* \(main\) main::find_order [^ ]*perl.* Util.so [^ ]*perl[^ ]* main::__ANON__ main::await_orders [^ ]*perl'
}

@test "perl: XS code that is running is shown under its line" {
    need_user_sampling
    start_shop digest "${as_user[@]}"
    collect_samples 200 main::digest 30 "${as_user[@]}" sample "$pid" 100
    awk "/main::digest/ { all += \$NF } /main::digest \\(shop.pl:$(line_of '::md5')\\);.*MD5/ { seen += \$NF } END { print seen, all; exit seen < all / 2 }" out
}

@test "perl: each thread has its own frames" {
    start_shop threads
    eventually has_three_dumps
    for dump in expected.*; do
        eventually sleeps_in "${dump#*.}" nanosleep
    done
    sample --format json "$pid" 0.5 >out
    for dump in expected.*; do
        jq ".threads |= map(select(.tid == ${dump#*.}))" out | main_frames | diff "$dump" -
    done
    holds '[.stacks[] | select(any(.frames[]; .function == "main::checkout")) | .tid] | unique | length == 1' <out
    holds '[.stacks[] | select(any(.frames[]; .function == "main::await_orders")) | .tid] | unique | length == 3' <out
    holds '[.stacks[] | select(any(.frames[]; .runtime)) | .tid] | unique | length == 4' <out
}

@test "perl: in a container" {
    need_runtime perl
    # The copy may look for its modules beside itself.
    PERL5LIB=$("$runtime_bin/perl" -e 'print join ":", @INC')
    export PERL5LIB
    start_shop_in_container blocked
    equals_own_dump
}

@test "perl: a recording needs no process" {
    start_shop busy
    records_shop $script
}

# usage: start_altered CONSTANT TEXT: starts a copy of Perl in which that constant begins with TEXT.
start_altered() {
    need_runtime perl
    mkdir copy
    cp "$runtime_bin/perl" copy/unknown
    library=$(ldd "$runtime_bin/perl" | awk '/libperl/ { print $3 }')
    [ -z "$library" ] || cp "$library" copy
    file=copy/$(basename "${library:-unknown}")
    # Constants have the same offset in the file as in memory.
    printf %s "$2" | dd of="$file" bs=1 conv=notrunc seek=$((0x$(nm -D "$file" | awk -v name="$1" '$3 == name { print $1 }')))
    # shellcheck disable=SC2016
    start env LD_LIBRARY_PATH="$work/copy:$(library_path)" copy/unknown -e 'syswrite STDOUT, "ready $$\n"; sleep 60'
}

@test "perl: an unknown version gets native frames and a note" {
    start_altered PL_version c
    has_only_native_frames 'Perl 5.99 is not known'
}

@test "perl: so does a build with long doubles" {
    start_altered PL_bincompat_options ' USE_LONG_DOUBLE '
    has_only_native_frames 'this build of Perl 5.* is not known'
}

@test "perl: damaged memory" {
    start_shop blocked
    is_asleep
    survives_mangled_memory "${MANGLE_ROUNDS:-300}"
    start_shop threads
    eventually has_three_dumps
    survives_mangled_memory "${MANGLE_ROUNDS:-300}"
}
