"""The server under test, and how the bench sets up one of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ontal.bench.own_server import OwnServer, own_server
from ontal.bench.plan import Plan
from ontal.settings import ServerSettings, registry_location
from ontal_client import AsyncClient

Say = Callable[[str], None]
COMPUTE_SETTINGS = ("device", "precision")


@dataclass(frozen=True)
class Target:
    connect: Callable[[], AsyncClient]  # it must pickle
    description: str
    model: str = ""  # for streams to name
    own: OwnServer | None = None
    gpu: str | None = None
    random_weights: str = ""  # the model in words, if any part of it has them


@contextmanager
def own_target(plan: Plan, home: Path, say: Say) -> Iterator[Target]:
    import torch  # only here, since loading another's server needs none of it

    from ontal_models.devices import choose_device

    compute = choose_device(*(plan.settings.get(key, "auto") for key in COMPUTE_SETTINGS))
    if plan.model:
        settings, words = {"model": plan.model, "registry": registry_location()}, ""
    else:
        say("Making the model.")
        name, words = _publish_random_model(plan, home)
        settings = {"model": name}
    say("Starting a server.")
    changed = [_shown(*item) for item in plan.settings.items() if item[0] not in COMPUTE_SETTINGS]
    with own_server(home, settings | plan.settings, compute.cuda_index) as server:
        yield Target(
            partial(AsyncClient, server.address, reconnect_seconds=0),
            ", ".join([f"its own, on {compute}", *changed]),
            own=server,
            gpu=None if compute.cuda_index is None else torch.cuda.get_device_name(compute.device),
            random_weights=words,
        )


def _publish_random_model(plan: Plan, home: Path) -> tuple[str, str]:
    """Its name, and what it is in words."""
    from ontal.bench.random_weights import random_model, write_random_xclip
    from ontal_models.backbones.recipe import DEFAULT_BACKBONE, resolve_recipe
    from ontal_models.registry.store import Registry

    recipe, words = None, f"a random {plan.head} head"
    if plan.input != "features" and plan.random_weights:
        recipe = resolve_recipe(str(write_random_xclip(home / "xclip")))
        words += " on a random X-CLIP B/32"
    elif plan.input != "features" or plan.backbone:
        recipe = resolve_recipe(plan.backbone or DEFAULT_BACKBONE)
        words += f" on {recipe.backbone}"
    model = random_model(plan.head, recipe)
    Registry(home / "models").publish(model)
    return model.manifest.name, words


def _shown(key: str, value: str) -> str:
    """Reports get passed around, and some settings hold passwords."""
    is_secret = ServerSettings.__dataclass_fields__[key].metadata.get("show_default") is False
    return f"{key}={'...' if is_secret else value}"
