"""Forks a worker process for each socket that the server sends it.

Forking from this small process, with PyAV loaded and torch not, takes milliseconds, and the
workers share its memory. So each demuxer and decoder has a process of its own, and a crash or a
blocked read touches one stream.
"""

import gc
import importlib
import os
import select
import signal
import socket
import sys
import threading
import traceback

from ontal.workers.link import Link


def serve(control: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the workers
    gc.freeze()  # so that their collections do not copy the shared pages
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if os.fork() == 0:
                control.close()
                _work(connection)


def _work(connection: socket.socket) -> None:
    try:
        threading.Thread(target=_exit_on_hang_up, args=[connection], daemon=True).start()
        link = Link(connection)
        job, arguments = link.receive()
        job(link, *arguments)
    except (EOFError, ConnectionError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _exit_on_hang_up(connection: socket.socket) -> None:
    """FFmpeg's blocking calls cannot be interrupted, but their process can end."""
    poller = select.poll()
    poller.register(connection, select.POLLHUP)
    poller.poll()
    os._exit(0)


if __name__ == "__main__":
    # systemd signals the whole service. Workers must outlast the server's drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    importlib.import_module(sys.argv[2])  # once, before the forks
    serve(socket.socket(fileno=int(sys.argv[1])))
