"""What a stream shows of itself in a listing."""

from dataclasses import dataclass

from ontal_client.v1 import ontal_pb2 as pb


@dataclass
class Status:
    """Not the message itself: that keeps every string ever set on it, and a camera lasts months."""

    config: pb.StreamConfig
    worker: str = ""
    url: str = ""
    state: pb.StreamState.ValueType = pb.STREAM_STATE_CONNECTING
    decoder: str = ""
    last_error: str = ""
    lag_seconds: float | None = None
    analysed_seconds: float = 0.0
    gap_seconds: float = 0.0
    reconnects: int = 0

    def message(self, run: str = "", model: str = "", position_seconds: float = 0.0) -> pb.Stream:
        fields = dict(vars(self))
        lag_seconds = fields.pop("lag_seconds")
        stream = pb.Stream(run=run, model=model, position_seconds=position_seconds, **fields)
        if lag_seconds is not None:
            stream.lag.FromNanoseconds(round(lag_seconds * 1e9))
        return stream
