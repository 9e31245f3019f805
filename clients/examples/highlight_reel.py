"""Joins a stream's best clips into one MP4, in the order in which they happened.

    python highlight_reel.py court --best 10 --output reel.mp4

It needs `ontal-client[video]`, and ONTAL_TOKEN if the server has tokens.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.filter import Graph

from ontal_client import Client, Clip, OntalError, Tls

FPS, SAMPLE_RATE = 30, 48_000
SAMPLE_BYTES = 4  # 16-bit stereo
TURNS = {90: ["transpose=cclock"], 180: ["hflip", "vflip"], 270: ["transpose=clock"]}


def best(clips: Iterable[Clip], count: int) -> list[Clip]:
    """The highest scores, leaving out an action that a better clip already shows."""
    chosen: list[Clip] = []
    for clip in sorted(clips, key=lambda clip: -clip.score):
        middle = (clip.action_start_seconds + clip.action_end_seconds) / 2
        shown = any(c.run == clip.run and c.start_seconds <= middle < c.end_seconds for c in chosen)
        if not shown and len(chosen) < count:
            chosen.append(clip)
    return sorted(chosen, key=lambda clip: clip.action_start_time.ToNanoseconds())


def shown_size(path: Path) -> tuple[int, int]:
    with av.open(str(path)) as clip:
        track = clip.streams.video[0]
        frame = next(clip.decode(track))
        width = round(frame.width * (track.sample_aspect_ratio or 1))
        return (frame.height, width) if frame.rotation % 180 else (width, frame.height)


def pictures(path: Path, width: int, height: int) -> Iterator[av.VideoFrame]:
    """Upright, at the reel's frame rate, and fitted into its size."""
    with av.open(str(path)) as clip:
        track, graph = clip.streams.video[0], None
        for frame in clip.decode(track):
            if graph is None:
                fit = f"{width}:{height}:force_original_aspect_ratio=decrease:force_divisible_by=2"
                steps = [
                    f"fps={FPS}",
                    f"scale=iw*{float(track.sample_aspect_ratio or 1)}:ih",
                    *TURNS.get(frame.rotation % 360, []),
                    f"scale={fit}:out_range=limited",
                    "format=yuv420p",
                    f"pad={width}:{height}:-1:-1",
                ]
                graph = Graph()
                source = graph.add_buffer(template=track)
                nodes = [graph.add(*step.split("=", 1)) for step in steps]
                graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
            graph.vpush(frame)
            yield from _filtered(graph)
        if graph:
            graph.vpush(None)
            yield from _filtered(graph)


def _filtered(graph: Graph) -> Iterator[av.VideoFrame]:
    try:
        while True:
            yield graph.vpull()
    except (av.BlockingIOError, av.EOFError):
        return


def sound(path: Path, samples: int) -> av.AudioFrame:
    """Exactly as long as the pictures, so that later clips stay in step. Silent where none is."""
    data, resampler = bytearray(), av.AudioResampler("s16", "stereo", SAMPLE_RATE)
    with av.open(str(path)) as clip:
        for decoded in clip.decode(audio=0) if clip.streams.audio else ():
            late = max(0, round((decoded.time or 0) * SAMPLE_RATE))
            data = data or bytearray(late * SAMPLE_BYTES)
            for piece in resampler.resample(decoded):
                data += bytes(piece.planes[0])[: piece.samples * SAMPLE_BYTES]
    frame = av.AudioFrame("s16", "stereo", samples)
    size = frame.planes[0].buffer_size
    frame.planes[0].update(bytes(data[:size].ljust(size, b"\0")))
    frame.sample_rate = SAMPLE_RATE
    return frame


def join(paths: Iterable[Path], output: Path, width: int, height: int) -> float:
    """Clips begin between keyframes and may differ in format, so the reel is encoded anew."""
    with av.open(f"file:{output}", "w", "mp4", {"movflags": "+faststart"}) as reel:
        video = reel.add_stream("libx264", FPS, {"preset": "veryfast"}, width=width, height=height)
        assert isinstance(video, av.VideoStream)
        audio, count = reel.add_stream("aac", SAMPLE_RATE), 0
        for path in paths:
            first = count
            for frame in pictures(path, width, height):
                frame.pts, frame.time_base, count = count, Fraction(1, FPS), count + 1
                frame.pict_type = av.video.frame.PictureType.NONE
                reel.mux(video.encode(frame))
            if count > first:
                heard = sound(path, (count - first) * SAMPLE_RATE // FPS)
                heard.pts, heard.time_base = first * SAMPLE_RATE // FPS, Fraction(1, SAMPLE_RATE)
                reel.mux(audio.encode(heard))
        reel.mux([*video.encode(), *audio.encode()])
    return count / FPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stream", help="the stream's id")
    parser.add_argument("--server", default=os.environ.get("ONTAL_SERVER", "127.0.0.1:50051"))
    parser.add_argument("--server-ca", help="use TLS, trusting this PEM file")
    parser.add_argument("--best", type=int, default=10, help="how many clips")
    parser.add_argument("--classes", default="", help="only these, separated by commas")
    parser.add_argument("--size", type=int, nargs=2, metavar=("W", "H"), help="default: the clips'")
    parser.add_argument("--output", type=Path, default=Path("reel.mp4"))
    options = parser.parse_args()
    if options.best < 1 or min(options.size or [2]) < 2:
        parser.error("--best must be at least 1, and --size at least 2 by 2")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error("--output must name a file in a folder that exists")
    classes = [name.strip() for name in options.classes.split(",") if name.strip()]
    tls = Tls(options.server_ca) if options.server_ca else None
    with (
        Client(options.server, token=os.environ.get("ONTAL_TOKEN"), tls=tls) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        clips = best(client.clips.list([options.stream], classes=classes), options.best)
        if not clips:
            sys.exit(f"The stream {options.stream!r} has no such clips; see `ontal clips list`.")
        paths = [Path(folder, f"{number}.mp4") for number in range(len(clips))]
        for clip, path in zip(clips, paths, strict=True):
            client.clips.save(clip.id, path)
            print(f"{clip.action_start_seconds:9.2f} s  {clip.label!r} {clip.score:.2f}")
        width, height = (side // 2 * 2 for side in options.size or shown_size(paths[0]))
        print(f"Encoding at {width} x {height}.", file=sys.stderr)
        seconds = join(paths, Path(folder, "reel.mp4"), width, height)
        shutil.move(Path(folder, "reel.mp4"), options.output)  # only once it is whole
    print(f"Wrote {options.output}: {len(clips)} clips, {seconds:.1f} s.")


if __name__ == "__main__":
    try:
        main()
    except (OntalError, OSError) as error:
        sys.exit(f"Error: {error}")
