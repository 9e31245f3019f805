"""Who is to receive which events, as the settings say. No error here repeats a value."""

import hashlib
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from yarl import URL

from ontal.events.kinds import Kind, kind_named
from ontal.settings import suggest
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError


class Receiver(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    url: str = Field(repr=False)
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")] | None = None
    secret: str = Field("", repr=False)
    ca: Path | None = None
    streams: list[str] = []
    classes: list[str] = []
    kinds: list[Kind] = []
    min_score: float = Field(0.0, ge=0, le=1)

    @classmethod
    def read(cls, entry: object, schemes: Iterable[str]) -> "Receiver":
        """From a URL, or from a table."""
        try:
            receiver = cls.model_validate(entry if isinstance(entry, dict) else {"url": entry})
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0])
            if first["type"] == "extra_forbidden":
                raise InputError(
                    f"It has an unknown key {key!r}{suggest(key, cls.model_fields)}"
                ) from None
            raise InputError(f"{key!r} is wrong ({first['msg']}).") from None
        try:
            address = receiver.address
            sound = address.scheme in schemes and address.host and address.explicit_port != 0
        except ValueError:
            sound = False
        # An unescaped / or # in a password would make a piece of it the host, which is logged.
        if not sound or address.fragment or (address.explicit_port and "@" in address.raw_path):
            starts = " or ".join(f"{scheme}://" for scheme in schemes)
            raise InputError(f"It needs a {starts} URL, with any password percent-encoded.")
        return receiver

    @property
    def address(self) -> URL:
        return URL(self.url)

    @property
    def label(self) -> str:
        """Names it in logs, metrics and the store. A URL's path or query may be a secret."""
        address = self.address.with_user(None)
        digest = hashlib.sha256(str(address).encode()).hexdigest()
        return self.name or f"{address.raw_host}-{digest[:8]}"

    @property
    def filter(self) -> pb.EventFilter:
        kinds = list(map(kind_named, self.kinds))
        return pb.EventFilter(
            streams=self.streams, classes=self.classes, kinds=kinds, min_score=self.min_score
        )

    def tls_context(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.ca)
        except OSError:
            raise InputError(f"{self.ca} is not a readable file of PEM certificates.") from None
