#!/usr/bin/env bats
# ptop at the far end of a real ssh connection, to an sshd of the test's own on the loopback.
# shellcheck source=tests/helpers.bash
source "$BATS_TEST_DIRNAME/../helpers.bash"

start_sshd() {
    need_namespace
    [ -x /usr/sbin/sshd ] || skip 'there is no sshd'
    mount -t tmpfs -o mode=755 none /run
    mkdir /run/sshd
    ssh-keygen -q -t ed25519 -N '' -f key
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    background /usr/sbin/sshd -D -e -f /dev/null -h "$PWD/key" -o "ListenAddress 127.0.0.1:$port" -o PidFile=none \
        -o "AuthorizedKeysFile $PWD/key.pub" -o StrictModes=no -o UsePAM=no -o ClientAliveInterval=1 -o ClientAliveCountMax=2 2>sshd.log
    eventually grep -q 'Server listening' sshd.log
}

# Sets `client` and `monitor`.
log_in() {
    open 80 24 "ssh -t -F /dev/null -i key -p $port -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null 127.0.0.1 \
        'trap \"\" HUP; echo \$\$ >$PWD/pid; ASAN_OPTIONS=$ASAN_OPTIONS exec $(command -v ptop) -d 0.1'"
    shows 'PID USER'
    keys '?'
    shows 'THIS VIEW'
    client=$(tool_pid ssh) monitor=$(cat pid)
    started+=("$client" "$monitor")
}

@test "ptop ends when its connection is cut, or falls silent" {
    start_sshd
    for signal in KILL STOP; do
        log_in
        kill -$signal "$client"
        eventually has_ended "$monitor"
        close_screen
        rm -f tmux
    done
}
