"""An `ontal` command that starts at once, by forking a process that has imported torch already.

Each call is still a process of its own, with its caller's arguments, folder, variables, standard
streams and process group. Run as a script this file is the command, so it imports little.
"""

import atexit
import gc
import json
import os
import signal
import socket
import sys
import traceback
from importlib import import_module

PRELOADED = (
    "ontal.server",
    "ontal_models.training.pipeline",
    "redis.asyncio",
    "torch._dynamo",  # which the optimisers import
)


def call(address, arguments):
    for number in (signal.SIGINT, signal.SIGTERM):  # they reach the fork through the group
        signal.signal(number, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(address)
        request = json.dumps(
            [arguments, os.path.realpath(os.curdir), dict(os.environ), os.getpgrp()]
        )
        socket.send_fds(connection, [request.encode()], [0, 1, 2])
        sys.exit(int(connection.recv(16) or 1))


def serve(listener):
    for name in ("ontal.cli.main", *PRELOADED):
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                try:
                    connection.send(str(_run(connection)).encode())
                finally:
                    os._exit(0)


def _run(connection):
    request, streams, _, _ = socket.recv_fds(connection, 1 << 20, 3)
    sys.argv[1:], folder, environment, group = json.loads(request)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.setpgid(0, group)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        import_module("ontal.cli.main").main()
    except SystemExit as end:
        return end.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()


if __name__ == "__main__":
    call(sys.argv[1], sys.argv[2:])
