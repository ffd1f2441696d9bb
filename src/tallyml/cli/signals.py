"""Ctrl-C, `kill` and a closed terminal end a command promptly and quietly, whatever it is doing."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tallyml.base.files import remove_temporaries
from tallyml.cli import console

STOPS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
GRACE_SECONDS = 1.0
"""For the job to unwind, which releases what it holds on a cluster."""


@contextmanager
def stoppable() -> Iterator[None]:
    """Around all of a process's work."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for number in STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
            signal.signal(number, stop)
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_end_after_grace, args=[reader], daemon=True).start()
    try:
        yield
    finally:
        if received:  # A library may have made some other error of the interruption.
            sys.exit(128 + received[0])


def _end_after_grace(signals: socket.socket) -> None:
    """Python runs a handler only once the main thread is out of compiled code, but tells this socket at once."""
    while (number := signals.recv(1)[0]) not in STOPS:
        pass
    time.sleep(GRACE_SECONDS)
    try:
        remove_temporaries()
        console.bar.close()  # It hides the cursor.
    finally:
        os._exit(128 + number)
