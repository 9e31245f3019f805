"""Precomputed features, as .npy files."""

from pathlib import Path

import numpy as np

from ontal_models.errors import InputError
from ontal_models.recipe import MAX_WIDTH

VALUES_CHECKED_AT_ONCE = 1 << 22


def load_features(path: Path) -> np.ndarray:
    """Memory-map a [snippets, width] array of finite floating-point numbers."""
    try:
        features = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception:  # numpy's header parser lets tokenizer and overflow errors through
        raise InputError(f"{path} is not a complete .npy array of numbers.") from None
    if features.ndim != 2 or features.size == 0 or features.shape[1] > MAX_WIDTH:
        raise InputError(
            f"{path} has shape {features.shape}, but features are [snippets, width], "
            f"with at least one snippet and a width from 1 to {MAX_WIDTH}."
        )
    if features.dtype not in (np.float16, np.float32, np.float64):
        raise InputError(f"{path} holds {features.dtype}, not float16, float32 or float64.")
    rows = VALUES_CHECKED_AT_ONCE // features.shape[1]
    for start in range(0, len(features), rows):
        with np.errstate(over="ignore"):  # networks take float32, where huge values are infinite
            finite = np.isfinite(features[start : start + rows].astype(np.float32)).all(axis=1)
        if not finite.all():
            raise InputError(f"{path} has NaN or infinity in row {start + finite.argmin()}.")
    return features
