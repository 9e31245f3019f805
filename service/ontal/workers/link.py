"""Messages between the server and a worker: a length, then a pickle."""

import pickle
import socket
import struct
from typing import Any

HEADER = struct.Struct("<Q")


def pack(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(body)) + body


class Link:
    """The worker's end."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        self._connection = connection
        self._reader = connection.makefile("rb")

    def send(self, message: object) -> None:
        self._connection.sendall(pack(message))

    def receive(self) -> Any:
        [size] = HEADER.unpack(self._read(HEADER.size))
        return pickle.loads(self._read(size))

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise EOFError
        return data
