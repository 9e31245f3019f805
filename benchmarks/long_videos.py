"""Hours of video in a moment, by repeating a clip's packets."""

from pathlib import Path

import av


def repeat(clip: Path, target: Path, seconds: float) -> None:
    with av.open(clip) as reading, av.open(target, "w") as writing:
        writing.metadata["title"] = target.stem  # or the feature cache would know the copy
        source = reading.streams.video[0]
        track = writing.add_stream_from_template(source)
        packets = [each for each in reading.demux(source) if each.size]
        length = max(each.pts + each.duration for each in packets) - packets[0].pts
        for turn in range(round(seconds / (length * source.time_base))):
            for each in packets:
                packet = av.Packet(bytes(each))
                packet.pts, packet.dts = each.pts + turn * length, each.dts + turn * length
                packet.time_base, packet.duration = source.time_base, each.duration
                packet.is_keyframe, packet.stream = each.is_keyframe, track
                writing.mux(packet)
