"""Importing a checkpoint in the layout of OAT's authors."""

import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import torch
from pydantic import BaseModel, BeforeValidator, ValidationError
from torch import Tensor

from ontal_models.errors import InputError
from ontal_models.oat.decoding import Decoding, ModeSettings
from ontal_models.oat.paper import PAPER_DECODING, PAPER_SHAPE, PAPER_THRESHOLD
from ontal_models.oat.shape import NetworkShape
from ontal_models.recipe import FeatureRecipe
from ontal_models.registry.manifest import Manifest, check_name, first_problem
from ontal_models.registry.model import Model

RENAMED = {
    r"^feature_reduction_rgb\.": "projections.0.",
    r"^feature_reduction_flow\.": "projections.1.",
    r"^(encoder|decoder)\.(layers|norm)\.": r"\1_\2.",
    r"^decoder_token$": "anchor_tokens",
    r"^mlp1\.": "hidden.",
    r"^mlp2\.": "output.",
}


class _Options(BaseModel):
    feat_dim: int
    hidden_dim: int
    num_of_class: int  # with background
    enc_layer: int
    enc_head: int
    dec_layer: int
    dec_head: int
    segment_size: int
    anchors: Annotated[
        tuple[int, ...], BeforeValidator(lambda a: a.split(",") if isinstance(a, str) else a)
    ]


def import_checkpoint(
    path: Path, name: str, classes: Sequence[str], stride_seconds: float
) -> Model:
    """`path` is the detector's file or its folder. Neither holds class names or the stride."""
    check_name(name)
    path = path / "ckp_best.pth.tar" if path.is_dir() else path
    detector = _read_weights(path)
    suppress = _read_weights(path.with_name(path.name.replace(".", "_suppress.", 1)))
    try:
        options = _Options.model_validate_json(path.with_name("opts.json").read_bytes())
        if len(set(classes)) != options.num_of_class - 1:
            raise InputError(
                f"The checkpoint has {options.num_of_class - 1} classes, "
                f"but {len(set(classes))} different names were given."
            )
        model = Model(
            Manifest(
                name=name,
                classes=tuple(sorted(classes)),
                recipe=FeatureRecipe(stride_seconds=stride_seconds, width=options.feat_dim),
                standardised=False,
                network=_shape(
                    options, feed_forward=len(detector["decoder_layers.0.linear1.bias"])
                ),
                decoding=_decoding(*suppress["hidden.weight"].shape),
                threshold=PAPER_THRESHOLD,
            )
        )
        detector.pop("positional_encoding.pos_embedding", None)  # fixed, so computed
        detector["anchor_tokens"] = detector["anchor_tokens"].flatten(1)
        model.head.members[0].load_state_dict(detector)
        model.head.gates["early"].load_state_dict(suppress)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except ValidationError as error:
        raise InputError(f"The checkpoint's opts.json is wrong: {first_problem(error)}.") from None
    except (KeyError, RuntimeError, TypeError):
        raise InputError(f"{path} is not the OAT network that its opts.json describes.") from None
    return model


def _shape(options: _Options, feed_forward: int) -> NetworkShape:
    theirs = {
        "window": options.segment_size,
        "anchors": options.anchors,
        "width": options.hidden_dim,
        "feed_forward": feed_forward,
        "encoder_layers": options.enc_layer,
        "encoder_heads": options.enc_head,
        "decoder_layers": options.dec_layer,
        "decoder_heads": options.dec_head,
        "lag": 1,
    }
    return NetworkShape.model_validate(dict(PAPER_SHAPE) | theirs)


def _decoding(gate_width: int, history: int) -> Decoding:
    """Their SuppressNet knows early emission only: it has shut by the time a long action ends."""
    theirs = {
        "history": history,
        "gate_width": gate_width,
        "completion": ModeSettings(gate_threshold=None),
        "early": ModeSettings(gate_threshold=PAPER_THRESHOLD),
    }
    return Decoding.model_validate(dict(PAPER_DECODING) | theirs)


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)["state_dict"]
        return {_renamed(key): tensor for key, tensor in stored.items()}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged or holds more than weights, so it was not loaded."
        ) from None
    except Exception:  # torch's reader lets all kinds through
        raise InputError(f"{path} is not a checkpoint with a state_dict.") from None


def _renamed(key: str) -> str:
    key = key.removeprefix("module.")  # left by training on several GPUs
    for pattern, replacement in RENAMED.items():
        key = re.sub(pattern, replacement, key)
    return key
