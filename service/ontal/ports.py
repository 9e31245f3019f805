"""Addresses to listen on."""

import socket

from ontal_models.errors import InputError


class PortTaken(InputError):
    def __init__(self, host: str, port: int) -> None:
        super().__init__(
            f"Cannot listen on {join_address(host, port)}; is another program using it?"
        )


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError:
        raise PortTaken(host, port) from None
