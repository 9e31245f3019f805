"""A clip's sound. AAC is copied. Anything else, such as a camera's G.711, is made AAC."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
from av.container import OutputContainer

from ontal.clips.footage import TimedSound
from ontal_models.video.packets import AudioConfig

AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
# A smaller difference between a packet's time and the end of the one before is jitter.
HOLE_SECONDS = 0.06
MAX_CHANNELS = 16


def add_sound(
    container: OutputContainer, config: AudioConfig | None, sound: list[TimedSound], seconds: float
) -> list[av.Packet]:
    """Add a track and return its packets. Sound that cannot be decoded is left out."""
    if config is None:
        return []
    sound = [each for each in sound if -0.1 < each.seconds < seconds and each.data]
    frames = _decode(config, sound)
    if (first := next(frames, None)) is None:
        return []
    if config.codec == "aac":
        return _copy(container, config, sound[first[0] :], first[1])
    return _encode(container, sound, [first, *frames])


def _decode(config: AudioConfig, sound: list[TimedSound]) -> Iterator[tuple[int, av.AudioFrame]]:
    """Each frame, with the index of its packet."""
    try:
        decoder = av.CodecContext.create(config.codec, "r")
        if not isinstance(decoder, av.AudioCodecContext) or config.channels > MAX_CHANNELS:
            return
        decoder.extradata, decoder.sample_rate = config.extradata or None, config.sample_rate
        if config.channels:
            decoder.layout = f"{config.channels}c"
        decoder.open()
    except (av.FFmpegError, ValueError, OverflowError):
        return
    for index, (_, data) in enumerate(sound):
        packet = av.Packet(len(data))  # has the padding that decoders read into
        packet.update(data)
        with suppress(av.FFmpegError):
            yield from ((index, frame) for frame in decoder.decode(packet))


def _aac_track(container: OutputContainer, first: av.AudioFrame) -> av.AudioStream:
    rate = first.sample_rate if first.sample_rate in AAC_RATES else 48000
    layout = "mono" if first.layout.nb_channels == 1 else "stereo"
    track = container.add_stream("aac", rate=rate, layout=layout, options={"aac_coder": "fast"})
    track.time_base = track.codec_context.time_base = Fraction(1, rate)
    return track


def _copy(
    container: OutputContainer, config: AudioConfig, sound: list[TimedSound], first: av.AudioFrame
) -> list[av.Packet]:
    track = _aac_track(container, first)
    track.codec_context.open()  # now, or opening would replace the source's settings
    track.codec_context.extradata = config.extradata or None
    rate, packets = track.sample_rate, []
    step = round(first.samples * rate / first.sample_rate)
    due = round(sound[0].seconds * rate)
    for seconds, data in sound:
        if (late := seconds - due / rate) < -HOLE_SECONDS:
            continue
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.is_keyframe = track, Fraction(1, rate), True
        packet.pts = packet.dts = due = round(seconds * rate) if late > HOLE_SECONDS else due
        packet.duration, due = step, due + step
        packets.append(packet)
    return packets


def _encode(
    container: OutputContainer, sound: list[TimedSound], frames: list[tuple[int, av.AudioFrame]]
) -> list[av.Packet]:
    first = frames[0][1]
    track, rate, packets = _aac_track(container, first), first.sample_rate, []
    due, latest = round(sound[frames[0][0]].seconds * rate), -1
    for index, frame in frames:
        late = sound[index].seconds - due / rate if index != latest else 0.0
        alike = (frame.sample_rate, frame.layout) == (rate, first.layout)
        if late < -HOLE_SECONDS or not alike:
            continue
        due += round(late * rate) if late > HOLE_SECONDS else 0
        frame.pts, frame.time_base, latest = due, Fraction(1, rate), index
        due += frame.samples
        packets += track.encode(frame)
    return packets + track.encode()
