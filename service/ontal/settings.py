"""Every setting, declared once. Each field is a flag, an ONTAL_* variable and a TOML key."""

# ruff: noqa: RUF009 (these calls return dataclass fields, not shared values)

import difflib
import os
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args

from platformdirs import user_data_path

from ontal_models.errors import InputError

REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
LISTS = ("camera", "webhook", "mqtt")
VARIABLE_PREFIX = "ONTAL_"
KIND_WORDS = {bool: "true or false", int: "a whole number", float: "a number"}


def home() -> Path:
    """The folder that holds models, cached features and the event log."""
    return Path(os.environ.get("ONTAL_HOME") or user_data_path("ontal")).expanduser()


def features_folder() -> Path:
    return home() / "features"


def registry_location() -> str:
    """A folder or an fsspec URL."""
    return os.environ.get("ONTAL_REGISTRY") or str(home() / "models")


def _setting(default: Any, help: str, **limits: Any) -> Any:
    return field(default=default, metadata={"help": help, **limits})


def _secret(default: Any, help: str, **limits: Any) -> Any:
    """Otherwise --help would show the settings file's value as the default."""
    return _setting(default, help, show_default=False, **limits)


def _file(help: str) -> Any:
    return _setting(None, help, exists=True, dir_okay=False)


@dataclass(frozen=True)
class ComputeSettings:
    device: str = _setting("auto", "auto, cpu, cuda or cuda:N.")
    precision: Literal["auto", "fp32", "bf16", "int8"] = _setting("auto", "auto is the fastest.")


@dataclass(frozen=True)
class ConnectionSettings:
    server: str | None = _setting(None, "The server's HOST:PORT.")
    token: str | None = _secret(None, "The access token to present.")
    reconnect_seconds: float = _setting(
        60.0, "How long to wait for a server that went away.", min=0
    )
    server_ca: Path | None = _file("Use TLS, trusting this PEM certificate authority.")
    tls: bool = _setting(False, "Use TLS, trusting the public certificate authorities.")
    client_cert: Path | None = _file("The PEM certificate to present, for mutual TLS.")
    client_key: Path | None = _file("The private key of --client-cert.")


@dataclass(frozen=True)
class ServerSettings(ComputeSettings):
    model: str | None = _setting(None, "The model of streams that name none.")
    actions: str | None = _setting(
        None, "A preview, in place of --model: actions to find by name, separated by commas."
    )
    host: str = _setting("127.0.0.1", "The address to listen on. Beyond loopback needs tokens.")
    port: int = _setting(50051, "The gRPC port; 0 takes a free one.", min=0, max=65535)
    http_port: int | None = _setting(
        None, "The port of the page, clips and /metrics; `serve` tries 8751.", min=0, max=65535
    )
    camera: list[str] | None = _secret(
        None, "ID=URL of a camera to pull; repeat for more.", parser=lambda entry: entry
    )
    max_streams: int = _setting(256, "Streams beyond this number are refused.", min=1)
    max_batch: int = _setting(64, "The most snippets in one backbone call.", min=1)
    skip_still: bool = _setting(False, "Reuse a stream's last feature while nothing moves.")
    nvdec_streams: int = _setting(140, "The 1080p30 streams that the GPU can decode.", min=0)
    batch_wait_seconds: float = _setting(0.005, "The least time between batches.", min=0)
    max_lag_seconds: float = _setting(2.0, "Live video that waits longer is skipped.", min=0.1)
    idle_seconds: float = _setting(30.0, "A push that is silent this long is closed.", min=0.1)
    camera_timeout_seconds: float = _setting(5.0, "A camera this silent is offline.", min=0.1)
    model_switch_seconds: float = _setting(
        30.0, "How long a promoted model waits for an action to end.", min=0
    )
    store: str | None = _secret(None, "A redis:// URL or a SQLite file; by default HOME/events.db.")
    sqlite_sync: bool = _setting(True, "Wait for the disk before an event is sent on.")
    retention_days: float = _setting(30.0, "Older events are deleted.", min=0)
    retention_events: int = _setting(
        1_000_000,
        "The most events of actions to keep. Gaps beyond as many are merged.",
        min=1,
        max=10**12,
    )
    store_buffer: int = _setting(10_000, "Messages that may wait for a store that is down.", min=1)
    checkpoint_seconds: float = _setting(5.0, "How often a stream without events is saved.", min=0)
    resume_seconds: float = _setting(15.0, "How long a broken push keeps its actions open.", min=0)
    lease_seconds: float = _setting(
        4.0, "A server that is silent this long loses its cameras.", min=0.5, max=3600
    )
    clips: bool | None = _setting(None, "Cut a clip of each completed instance; `serve` does.")
    clip_storage: str | None = _secret(
        None, "A folder or fsspec URL for clips; by default HOME/clips."
    )
    clip_quota_gigabytes: float = _setting(10.0, "The oldest clips go beyond this size.", min=1e-6)
    clip_pre_roll_seconds: float = _setting(3.0, "Video before the action.", min=0, max=600)
    clip_post_roll_seconds: float = _setting(2.0, "Video after the action.", min=0, max=600)
    clip_ring_seconds: float = _setting(120.0, "Video kept in memory for each stream.", min=1)
    clip_ring_megabytes: float = _setting(64.0, "The most memory for that video.", min=0.01)
    webhook: list[str] | None = _secret(
        None, "A URL to post events to; repeat for more.", parser=lambda entry: entry
    )
    webhook_secret: str = _secret(
        "", "Secrets (whsec_...), separated by commas, that sign webhooks."
    )
    mqtt: list[str] | None = _secret(
        None,
        "mqtt(s)://USER:PASSWORD@HOST/PREFIX to publish events to.",
        parser=lambda entry: entry,
    )
    read_token: str = _secret("", "Tokens, separated by commas, that may list and watch.")
    push_token: str = _secret("", "Tokens, separated by commas, that may push streams.")
    admin_token: str = _secret("", "Tokens, separated by commas, that may do everything.")
    tls_cert: Path | None = _file("Serve TLS with this PEM certificate chain.")
    tls_key: Path | None = _file("The private key of --tls-cert.")
    client_ca: Path | None = _file("Require client certificates from this PEM authority.")
    log_format: Literal["text", "json"] = _setting(
        "text", "json is one object a line.", case_sensitive=False
    )
    log_level: Literal["info", "warning", "error"] = _setting(
        "info", "The least that is logged.", case_sensitive=False
    )


@dataclass(frozen=True)
class ClusterSettings:
    ray: str | None = _setting(None, "A Ray cluster's HOST:PORT, or auto for this machine's.")
    workers: int | None = _setting(
        None, "By default one for each GPU, or else each machine.", min=1, max=1000
    )


GROUPS = ServerSettings, ConnectionSettings, ClusterSettings
TYPES: dict[str, Any] = {"home": Path, "registry": str} | {
    each.name: each.type for group in GROUPS for each in fields(group)
}


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings file {path}: {error}.") from None
    for key, value in values.items():
        if key not in TYPES:
            raise InputError(f"{path} has an unknown setting {key!r}{suggest(key, TYPES)}")
        if wanted := _wanted_instead(key, value):
            raise InputError(f"In {path}, {key!r} must be {wanted}.")
    return values


def check_variables() -> None:
    """Other programs' ONTAL_* variables pass, unless they look like one of ours misspelt."""
    known = [name.upper() for name in (*TYPES, "config")]
    for variable in os.environ:
        name = variable.removeprefix(VARIABLE_PREFIX)
        if name == variable or name in known:
            continue
        if close := difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.75):
            raise InputError(f"{variable} is no setting; did you mean {VARIABLE_PREFIX}{close[0]}?")


def suggest(key: str, known: Iterable[str]) -> str:
    """The end of a sentence that says that the key is unknown."""
    close = difflib.get_close_matches(key.lower(), list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else "."


def _wanted_instead(key: str, value: object) -> str | None:
    """Text is parsed as a flag's is. Any other value would be cast: 1.5 to 1, and true to 1."""
    if key in LISTS:
        return None if isinstance(value, list) else f"a list, such as [[{key}]] tables"
    if isinstance(value, dict | list):
        return "a single value"
    kinds = get_args(TYPES[key]) or (TYPES[key],)
    if isinstance(value, str) or type(value) in kinds or (type(value) is int and float in kinds):
        return None
    return next((words for kind, words in KIND_WORDS.items() if kind in kinds), "text in quotes")
