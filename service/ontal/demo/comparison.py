"""The demo's events as lines of text, beside the truth where it is known."""

from collections.abc import Iterable, Iterator

from ontal.demo.scene import Scene
from ontal_client import to_dict
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.evaluation.metrics import match
from ontal_models.evaluation.predictions import Prediction
from ontal_models.labels.records import Labels, Segment


def lines(events: Iterable[pb.Event], scene: Scene | None) -> Iterator[str]:
    yield f"{'AT':>6}  {'EVENT':<10}{'DETECTED':<34}{'TRUTH' if scene else ''}".rstrip()
    matches: list[Segment | None] = []
    for fields in map(to_dict, events):
        label, start, end = fields["label"] or "", fields["start_seconds"], fields["end_seconds"]
        detected, truth = _span(label, start, end), ""
        if fields["kind"] == "completed":
            detected += f" ({fields['score']:.2f})"
            action = _true_action(scene, label, start, end) if scene else None
            matches.append(action)
            truth = _true_span(action) if action else "none" if scene else ""
        at = fields["emitted_seconds"]
        yield f"{at:6.2f}  {fields['kind']:<10}{detected:<34}{truth}".rstrip()
    if scene is None:
        yield f"Actions found: {len(matches)}."
        return
    for action in scene.actions:
        if action not in matches:
            yield f"{'':8}{'missed':<44}{_true_span(action)}"
    hits, false_alarms = len(set(matches) - {None}), matches.count(None)
    yield f"Found {hits} of {len(scene.actions)} actions, with {false_alarms} false alarms."


def _true_action(scene: Scene, label: str, start: float, end: float) -> Segment | None:
    prediction = Prediction(scene.name, start, end, label, 1)
    return match(Labels.collect(scene.actions), [prediction])[0].truth


def _true_span(action: Segment) -> str:
    return _span(action.label, action.start_seconds, action.end_seconds)


def _span(label: str, start: float, end: float | None) -> str:
    return f"{label:<8}{start:6.2f} to {'...' if end is None else format(end, '5.2f')}"
