"""What every stream's messages must satisfy."""

from contextlib import contextmanager

import grpc
import pytest

from ontal_client import CANCELLED, COMPLETED, GAP, STARTED, Event, OntalError, StreamConfig

# In fp32, batch shapes change only the order in which floats are summed.
SCORE_TOLERANCE = 1e-4
SECONDS_TOLERANCE = 1e-3


def everything(id="stream", **fields):
    """A threshold of zero, so that a random model has plenty to say."""
    return StreamConfig(id=id, threshold=0, **fields)


def actions(messages):
    return [message for message in messages if isinstance(message, Event) and message.label]


def gaps(messages):
    return [message for message in messages if isinstance(message, Event) and message.kind == GAP]


def snippets(messages):
    return [message for message in messages if not isinstance(message, Event)]


def assert_same(found, expected):
    """The same actions and the same scores for each snippet, and some of either."""
    assert actions(expected)
    assert [(e.kind, e.label, e.truncated) for e in actions(found)] == [
        (e.kind, e.label, e.truncated) for e in actions(expected)
    ]
    for one, other in zip(actions(found), actions(expected), strict=True):
        assert one.score == pytest.approx(other.score, abs=SCORE_TOLERANCE)
        for name in ("start_seconds", "end_seconds", "emitted_seconds"):
            assert getattr(one, name) == pytest.approx(getattr(other, name), abs=SECONDS_TOLERANCE)
    for one, other in zip(snippets(found), snippets(expected), strict=True):
        assert one.end_seconds == pytest.approx(other.end_seconds)
        assert dict(one.scores) == pytest.approx(dict(other.scores), abs=SCORE_TOLERANCE)


def covered_seconds(messages, start=0.0):
    """Check that snippets and gaps follow one another with no hole, and return their end."""
    for message in messages:
        if not isinstance(message, Event) or message.kind == GAP:
            assert message.start_seconds == pytest.approx(start, abs=1e-3)
            assert message.end_seconds > message.start_seconds
            start = message.end_seconds
    return start


def assert_well_formed(messages):
    """Events are numbered without holes, and each `started` is closed once, under its id."""
    events = [message for message in messages if isinstance(message, Event)]
    first = events[0].sequence
    assert [event.sequence for event in events] == list(range(first, first + len(events)))
    started, closed = {}, set()
    for event in events:
        assert event.id not in closed
        if event.kind == STARTED:
            assert event.id not in started
            started[event.id] = event.label
        else:
            closed.add(event.id)
            if event.kind == CANCELLED or (event.kind == COMPLETED and event.id in started):
                assert started.pop(event.id) == event.label
    assert not started


@contextmanager
def refused(code, match=None):
    with pytest.raises(OntalError, match=match) as caught:
        yield caught
    assert caught.value.code == grpc.StatusCode[code]
