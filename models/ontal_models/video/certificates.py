"""Which certificate a camera may present. A URL's fragment says, and is never sent."""

import re
import ssl
from pathlib import Path
from urllib.parse import unquote

from ontal_models.errors import InputError

_TRUST = re.compile(r"#((?:ca|name|verify)=[^#]*)$")
ADVICE = "If its certificate is its own, end the URL with #ca=FILE, or with #verify=no."


def split_trust(url: str) -> tuple[str, dict[str, str]]:
    """The URL without its fragment, and FFmpeg's options for TLS."""
    found, asked = _TRUST.search(url), {}
    for pair in found[1].split("&") if found else ():
        key, _, value = pair.partition("=")
        if not (value and key in ("ca", "name")) and pair != "verify=no":
            raise InputError("A URL's fragment takes ca=FILE, name=HOST and verify=no.")
        asked[key] = unquote(value)
    url = url[: found.start()] if found else url
    if "verify" in asked:
        return url, {"tls_verify": "0"}
    if "ca" in asked and not Path(asked["ca"]).is_file():
        raise InputError("The file that the URL names with #ca= does not exist.")
    # The FFmpeg in PyAV looks for the system's authorities where its build machine had them.
    authorities = asked.get("ca") or ssl.get_default_verify_paths().cafile
    options = {"tls_verify": "1", "ca_file": authorities, "verifyhost": asked.get("name")}
    return url, {key: value for key, value in options.items() if value}
