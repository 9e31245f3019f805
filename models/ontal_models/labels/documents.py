"""Users' text and JSON files, with one sentence for whatever is wrong with them."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ontal_models.errors import InputError

MAX_FILE_BYTES = 512 * 2**20

Shape = TypeVar("Shape")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8 or as JSON.") from None


def parse_json(text: str, source: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}.") from None


def validated(shape: TypeAdapter[Shape], document: Any, source: str) -> Shape:
    try:
        return shape.validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        steps = "".join(f"[{step!r}]" for step in first["loc"])
        problem = (first["msg"][0].lower() + first["msg"][1:]).removeprefix("value error, ")
        if first["type"] in ("model_type", "dataclass_type"):
            problem = "input should be an object"
        place = f"{source} at {steps}" if steps else source
        raise InputError(f"{place}: {problem}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON parsers keep only the last of two equal keys, which would lose a video's labels."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object")
    return mapping
