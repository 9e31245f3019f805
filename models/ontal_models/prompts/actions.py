"""The phrases that name actions. Free of torch, so that a mistake is refused at once."""

from collections.abc import Sequence

from ontal_models.errors import InputError

MAX_ACTIONS = 32
MAX_ACTION_LENGTH = 100

MODEL_OR_ACTIONS = "Give a model or the names of actions, not both."
# The figures are those of benchmarks/preview.py, as in docs/preview.md.
NOTICE = (
    "Finding actions by name is a preview. It measured 39 mAP on clips of falls and 50 on "
    "basketball, and 32 and 14 with the clips joined. A trained model does better."
)


def split_actions(text: str) -> list[str]:
    """From "dunking basketball, falling down"."""
    actions = [action for part in text.split(",") if (action := " ".join(part.split()))]
    if not actions:
        raise InputError('Name at least one action, as in "dunking basketball, falling down".')
    check_actions(actions)
    return actions


def check_actions(actions: Sequence[str]) -> None:
    if len(actions) > MAX_ACTIONS:
        raise InputError(f"A stream may look for {MAX_ACTIONS} actions, not {len(actions)}.")
    for action in actions:
        if not (action.strip() and len(action) <= MAX_ACTION_LENGTH and action.isprintable()):
            raise InputError(f"An action must be 1 to {MAX_ACTION_LENGTH} printable characters.")
    read_as = [action.lower().split() for action in actions]
    for index, action in enumerate(actions):
        if read_as[index] in read_as[:index]:
            raise InputError(f"The action {action!r} is named twice.")
