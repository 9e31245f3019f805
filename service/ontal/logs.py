"""A server's log: text or JSON lines on standard error, with secrets taken out."""

import copy
import logging
import re
import sys
from collections.abc import Iterable

from huggingface_hub.utils import disable_progress_bars
from pythonjsonlogger.json import JsonFormatter

from ontal.settings import ServerSettings
from ontal_models.video.urls import redact

# Up to the next space, less the quotes and punctuation of the sentence around it.
URL = re.compile(r"""\b[A-Za-z][A-Za-z0-9+]{0,15}://\S*[^\s'".,;:)]""")


def log_to_stderr(settings: ServerSettings) -> None:
    """Libraries' warnings and uncaught exceptions go the same way as ontal's own lines."""
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutSecrets(_formatter(settings.log_format), _secrets(settings)))
    logging.getLogger().addHandler(handler)
    logging.getLogger("ontal").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    logging.getLogger("huggingface_hub").handlers.clear()  # or it would print each line again
    if settings.log_format == "json":
        disable_progress_bars()
    sys.excepthook = lambda *error: logging.critical("The server failed.", exc_info=error)


class _WithoutSecrets(logging.Formatter):
    """Our messages hold none, but a library's exception may quote a whole URL or header."""

    def __init__(self, formatter: logging.Formatter, secrets: Iterable[str]) -> None:
        super().__init__()
        self._formatter = formatter
        self._secrets = sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        record = copy.copy(record)
        record.msg, record.args = self._hide(record.getMessage()), None
        if record.exc_info:
            trace = self.formatException(record.exc_info)
            record.exc_info, record.exc_text = None, self._hide(trace)
        return self._formatter.format(record)

    def _hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return URL.sub(lambda url: redact(url[0]), text)


def _secrets(settings: ServerSettings) -> list[str]:
    lists = settings.read_token, settings.push_token, settings.admin_token, settings.webhook_secret
    return [secret for each in ",".join(lists).split(",") if (secret := each.strip())]


def _formatter(log_format: str) -> logging.Formatter:
    if log_format == "text":
        return logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    names = {"levelname": "level", "name": "logger", "exc_info": "traceback"}
    return JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time")
