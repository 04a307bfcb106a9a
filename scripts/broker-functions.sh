#!/bin/bash
# shellcheck disable=SC2154
# The functions that the brokers' scripts share. $dir is the directory of a node.

is_listening() {
    (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# allocate_port NAME: writes a free port below the kernel's ephemeral range to the file NAME.
allocate_port() {
    local port
    while port=$((10000 + RANDOM % 10000)) && is_listening "$port"; do :; done
    echo "$port" >"$dir/$1"
}

# is_running NAME: succeeds if the process in NAME.pid is running and belongs to this node.
is_running() {
    [[ -s $dir/$1.pid && $(readlink "/proc/$(<"$dir/$1.pid")/cwd") == "$dir"* ]]
}

# stop_process NAME SIGNAL
stop_process() {
    ! is_running "$1" || kill "-$2" "$(<"$dir/$1.pid")"
    while is_running "$1"; do sleep 0.05; done
}
