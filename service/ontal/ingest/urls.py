"""Which addresses the server may be asked to pull."""

import asyncio
import ipaddress
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

from ontal_models.errors import InputError
from ontal_models.video.urls import url_scheme

MAX_URL_LENGTH = 4096
LINK_LOCAL = "The server does not pull from link-local addresses."
# Where a cloud provider keeps its IPv6 metadata service, which is not link-local.
_METADATA_NETWORK = ipaddress.ip_network("fd00:ec2::/32")


def check_url(url: str) -> str:
    """Return the host. No message repeats the URL, which may hold a password."""
    if len(url) > MAX_URL_LENGTH:
        raise InputError(f"A URL may have at most {MAX_URL_LENGTH} characters.")
    url_scheme(url)
    # FFmpeg and Python must agree on which part is the host.
    if not url.isascii() or "\\" in url:
        raise InputError("A URL's backslashes and non-ASCII characters must be percent-encoded.")
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
        if not host or "@" in parts.fragment:
            raise ValueError
        host.encode("idna")
    except ValueError:
        raise InputError(
            "The URL has no valid host and port; percent-encode any / ? # or @ in a password."
        ) from None
    refuse_link_local([host])
    return host


def refuse_link_local(hosts: Iterable[str]) -> None:
    """Cloud machines hand out their credentials at link-local addresses."""
    if any(is_link_local(host) for host in hosts):
        raise InputError(LINK_LOCAL)


def is_link_local(host: str) -> bool:
    """Whether this is a link-local address, in any spelling. A name is not looked up."""
    try:
        # inet_aton reads what resolvers also read, such as 2852039166 and 0xa9.0xfe.1.1.
        return ipaddress.IPv4Address(socket.inet_aton(host)).is_link_local
    except (OSError, ValueError):
        pass
    try:
        address = ipaddress.IPv6Address(host.partition("%")[0])
    except ValueError:
        return False
    mapped = address.ipv4_mapped
    return mapped.is_link_local if mapped else address.is_link_local or address in _METADATA_NETWORK


async def check_destination(url: str) -> None:
    """Apply the rule to what the host's name means now. It may change between connections."""
    host = check_url(url)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise InputError(f"The camera's host cannot be found: {error.strerror}.") from None
    refuse_link_local(str(address[0]) for *_, address in found)
