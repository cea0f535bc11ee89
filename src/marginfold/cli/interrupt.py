"""End the command within a second of Ctrl-C, whatever its threads are doing.

Python raises `KeyboardInterrupt` only between library calls, and on exit it waits for libraries
whose threads may still be computing.
"""

import os
import signal
import socket
import threading
import time

from marginfold.cli.terminal import tell
from marginfold.io.atomic import discard_drafts

INTERRUPTED = 130
_SECONDS_TO_UNWIND = 0.6
_ending = threading.Lock()


def watch_for_interrupt() -> None:
    """Start a thread that ends the process, if the main thread has not done so soon enough."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())

    def watch() -> None:
        while signal.SIGINT not in receiver.recv(64):
            pass
        time.sleep(_SECONDS_TO_UNWIND)
        interrupted(own_process=True)

    threading.Thread(target=watch, daemon=True).start()


def interrupted(own_process: bool) -> int:
    """Say that the command was interrupted, and end the process at once if it is ours."""
    with _ending:
        try:
            tell("marginfold: interrupted.")
        finally:
            if own_process:
                discard_drafts()
                os._exit(INTERRUPTED)
    return INTERRUPTED
