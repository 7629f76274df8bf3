#!/bin/bash
# Has `rawpmc sensor --children` measure a pipeline. Usage: client.sh [PORT]
set -euo pipefail

exec {sensor}<>"/dev/udp/127.0.0.1/${1:-2000}"

# Sends one message and waits for its reply. The shell's own `read` would take one byte of the datagram.
ask() {
    local reply
    printf %s "$*" >&"$sensor"
    reply=$(timeout 30 dd bs=4096 count=1 status=none <&"$sensor") || reply='no reply'
    [[ $reply == ACK ]] || { echo "sensor: $reply" >&2 && exit 1; }
}

ask start $$ pipeline
seq 200000 | sort -r | cksum
ask stop pipeline
ask report report_sh.json
