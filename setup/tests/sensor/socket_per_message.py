"""Has the habit of TLPC-sensor's Python client: a new socket for every message.

Usage: socket_per_message.py PORT ROUNDS
"""

import os
import socket
import sys


def ask(text: str) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(300)
        client.sendto(text.encode(), ("127.0.0.1", int(sys.argv[1])))
        client.recvfrom(1024)


def work(rounds: int) -> int:
    return sum(range(rounds))


ask(f"start {os.getpid()} main")
work(int(sys.argv[2]) // 4)
for name in ("loop1", "loop2"):
    ask(f"start {os.getpid()} {name}")
    work(int(sys.argv[2]))
    ask(f"stop {name}")
ask("stop main")
ask("report report_py.json")
