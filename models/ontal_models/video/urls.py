"""The URLs that can be opened, and how to show one without its secrets."""

import re

from ontal_models.errors import InputError

# For each scheme, every FFmpeg protocol that opening it may lead to. A playlist or a redirect
# cannot reach beyond these, and `file` is never among them.
_HTTP = "http,https,tcp,tls,crypto"
PROTOCOLS = {
    "rtsp": "rtsp,rtsps,tcp,tls",  # media is interleaved on the one connection
    "rtsps": "rtsps,tcp,tls",
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmps,tcp,tls",
    "http": _HTTP,
    "https": _HTTP,
}


def is_url(text: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", text) is not None


def url_scheme(url: str) -> str:
    scheme = url.partition("://")[0]
    if scheme not in PROTOCOLS:
        raise InputError(f"A URL must start with one of {', '.join(f'{s}://' for s in PROTOCOLS)}.")
    if re.search(r"[\x00-\x20\x7f]", url):
        raise InputError("A URL cannot hold spaces or control characters; percent-encode them.")
    return scheme


def redact(url: str) -> str:
    """Hide the user, the password and the query, where cameras also take credentials."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        scheme, rest = "", url
    # Passwords are often pasted unescaped, so all before the last @ may be one.
    credentials, at, address = rest.rpartition("@")
    if re.search(r"/.*=|\?.*=", credentials):  # or the @ is in a password in the query
        return f"{scheme}{separator}***"
    address = re.sub(r"([?#]).*", r"\1***", address, flags=re.DOTALL)
    # Some recorders take /user=admin&password=secret&channel=1 as the path.
    address = re.sub(r"=.*", "=***", address, flags=re.DOTALL)
    return f"{scheme}{separator}{'***' if at else ''}{at}{address}"
