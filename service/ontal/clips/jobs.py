"""What worker processes do for clips, so that no codec runs in the server. No torch here."""

import itertools
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import av

from ontal.clips.footage import Footage, TimedPicture, TimedSound
from ontal.clips.mp4 import MP4_CODECS, TICKS, decode, write_mp4
from ontal.workers.link import Link
from ontal_models.errors import InputError
from ontal_models.video.crop import Crop
from ontal_models.video.demuxing import open_file
from ontal_models.video.limits import MAX_FRAME_SECONDS
from ontal_models.video.packets import timestamp

HUNG_SECONDS = 900
THUMBNAIL_SIDE = 640
SAME_SECONDS = 0.002
NO_VIDEO = "Its video had left the ring, or cannot be decoded."


@dataclass(frozen=True)
class Written:
    start: float
    end: float
    codec: str
    has_audio: bool
    plays_in_browsers: bool
    reencoded: bool


def run_job(link: Link, job: Callable[..., object], *arguments: object) -> None:
    """Receive footage up to a None, and answer with the job's result."""
    signal.alarm(HUNG_SECONDS)
    if job is transcode:
        os.nice(10)  # detection comes first
    parts = list(iter(link.receive, None))
    try:
        link.send(job(*arguments, *parts))
    except InputError as error:
        link.send(error)
    except OSError as error:
        link.send(InputError(f"Its file cannot be written ({error.strerror})."))
    except av.FFmpegError as error:
        link.send(InputError(f"Its video cannot be made an MP4 ({error.strerror})."))


def cut(path: Path, start: float, end: float, *groups: Footage) -> Written:
    pictures = [picture for group in groups for picture in group.pictures]
    # In an open group, the pictures shown before the keyframe need the group before.
    pictures = [each for each in pictures if each.seconds >= pictures[0].seconds]
    times = sorted(each.seconds for each in pictures)
    steps = [later - earlier for earlier, later in itertools.pairwise(times)]
    frame_seconds = median(steps or [0.04])
    if not times or times[-1] + frame_seconds <= start:
        raise InputError(NO_VIDEO)
    # Begin with the frame on show, unless it is from before a pause in the recording.
    shown = max((each for each in times if each <= start + SAME_SECONDS), default=times[0])
    start = max(shown, start - MAX_FRAME_SECONDS)
    # End where nothing shown is missing and nothing missing is referred to.
    last = max(start, end - SAME_SECONDS)
    count = 1 + max(index for index, each in enumerate(pictures) if each.seconds <= last)
    last = max(each.seconds for each in pictures[:count])
    pictures = [each for each in pictures if each.seconds <= last]
    footage = Footage(
        groups[0].config,
        [TimedPicture(seconds - start, packet) for seconds, packet in pictures],
        [TimedSound(seconds - start, data) for group in groups for seconds, data in group.sound],
    )
    first, end = _first_frame(footage), last + frame_seconds
    encode = footage.config.codec not in MP4_CODECS
    has_audio = write_mp4(path, footage, first, end - start, encode=encode)
    codec = "h264" if encode else footage.config.codec
    plays = encode or (codec == "h264" and first.format.name in ("yuv420p", "yuvj420p"))
    return Written(start, end, codec, has_audio, plays, encode)


def transcode(original: Path, path: Path, crop: Crop | None = None) -> None:
    footage, seconds = _read(original)
    write_mp4(path, footage, _first_frame(footage), seconds, encode=True, crop=crop)


def draw_thumbnail(original: Path, path: Path, seconds: float) -> None:
    from PIL import ImageOps

    footage, _ = _read(original)
    config, pictures = footage.config, footage.pictures
    keyframes = (i for i, (at, packet) in enumerate(pictures) if packet.keyframe and at <= seconds)
    footage = replace(footage, pictures=pictures[max(keyframes, default=0) :])
    frame = _first_frame(footage)
    for frame in decode(footage):
        if (frame.pts or 0) >= seconds * TICKS:
            break
    width = frame.width * float(config.sample_aspect_ratio)
    scale = min(1, THUMBNAIL_SIDE / max(width, frame.height))
    size = max(1, round(width * scale)), max(1, round(frame.height * scale))
    image = frame.reformat(*size, "rgb24", threads=1).to_image()
    image = image.rotate(config.rotation_degrees, expand=True)
    (ImageOps.mirror(image) if config.mirrored else image).save(path, "JPEG", quality=85)


def _first_frame(footage: Footage) -> av.VideoFrame:
    if (frame := next(decode(footage), None)) is None:
        raise InputError(NO_VIDEO)
    return frame


def _read(path: Path) -> tuple[Footage, float]:
    with open_file(path, audio=True) as video:
        footage, config = Footage(video.config), video.config
        for packet in video.packets():
            if packet.data:
                seconds = float((timestamp(packet) or 0) * config.time_base)
                footage.pictures.append(TimedPicture(seconds, packet))
            if config.audio:
                base = float(config.audio.time_base)
                footage.sound += [TimedSound(pts * base, data) for data, pts in packet.audio]
        return footage, video.duration_seconds or 0.0
