#!/usr/bin/env python3
"""Has `rawpmc sensor` measure a sort. Usage: client.py [PORT | SOCKET_PATH]"""

import random
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Sensor:
    """A connection for one thread, to a UDP port or to the path of a Unix socket."""

    def __init__(self, address: str = "2000") -> None:
        if address.isdecimal():
            self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            self._socket.connect(("127.0.0.1", int(address)))
        else:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self._socket.bind("")  # The kernel picks an address for the replies.
            self._socket.connect(address)
        self._socket.settimeout(30)

    def ask(self, *fields: str) -> None:
        """Sends one message, and raises the sensor's reason if it is refused."""
        if any(field.split() != [field] for field in fields):
            raise ValueError(f"a field is empty or holds a space: {fields}")
        self._socket.send(" ".join(fields).encode())
        reply = self._socket.recv(4096).decode(errors="replace")
        if reply != "ACK":
            raise RuntimeError(reply)

    @contextmanager
    def region(self, name: str) -> Iterator[None]:
        """Measures the calling thread for the length of a `with` block."""
        self.ask("start", str(threading.get_native_id()), name)
        try:
            yield
        finally:
            self.ask("stop", name)


def main() -> None:
    sensor = Sensor(*sys.argv[1:2])
    with sensor.region("main"):
        with sensor.region("fill"):
            numbers = [random.random() for _ in range(200_000)]
        with sensor.region("sort"):
            numbers.sort()
    sensor.ask("report", "report_py.json")


if __name__ == "__main__":
    main()
