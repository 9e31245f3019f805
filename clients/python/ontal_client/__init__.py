"""Clients for the ontal server. They need only grpcio and protobuf, and PyAV for `video`."""

from ontal_client.async_client import AsyncClient
from ontal_client.client import Client
from ontal_client.connection import OntalError, Tls
from ontal_client.filters import event_filter
from ontal_client.inputs import container, features, frames, packets
from ontal_client.messages import to_dict
from ontal_client.v1.clips_pb2 import Clip
from ontal_client.v1.ontal_pb2 import EVENT_KIND_CANCELLED as CANCELLED
from ontal_client.v1.ontal_pb2 import EVENT_KIND_COMPLETED as COMPLETED
from ontal_client.v1.ontal_pb2 import EVENT_KIND_GAP as GAP
from ontal_client.v1.ontal_pb2 import EVENT_KIND_OFFLINE as OFFLINE
from ontal_client.v1.ontal_pb2 import EVENT_KIND_ONLINE as ONLINE
from ontal_client.v1.ontal_pb2 import EVENT_KIND_STARTED as STARTED
from ontal_client.v1.ontal_pb2 import Event, ResumePoint, Snippet, Stream, StreamConfig
from ontal_client.video_files import video

__all__ = [
    "CANCELLED",
    "COMPLETED",
    "GAP",
    "OFFLINE",
    "ONLINE",
    "STARTED",
    "AsyncClient",
    "Client",
    "Clip",
    "Event",
    "OntalError",
    "ResumePoint",
    "Snippet",
    "Stream",
    "StreamConfig",
    "Tls",
    "container",
    "event_filter",
    "features",
    "frames",
    "packets",
    "to_dict",
    "video",
]
