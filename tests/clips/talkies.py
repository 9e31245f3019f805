"""Videos whose pictures and sound each tell the time, and ways to read it back."""

import io
from fractions import Fraction

import av
import numpy as np

from tests.drawn_videos import draw_frame

FPS, BITS = 24, 12


def draw_numbered(index):
    """The drawn scene, with the frame's number as black and white cells along the top."""
    pixels = draw_frame(index / FPS)
    pixels[:8] = np.repeat([255 * (index >> bit & 1) for bit in range(BITS)], 8)[None, :, None]
    return pixels


def number_of(pixels):
    return sum(int(pixels[4, 8 * bit + 4].mean() > 128) << bit for bit in range(BITS))


def pitch_at(seconds):
    return 300 + 100 * np.floor(seconds)


def add_tracks(container, codec="libx264", audio="aac", rate=16000, b_frames=2, gop=24):
    video = container.add_stream(codec, rate=FPS, width=96, height=64)
    video.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    video.codec_context.gop_size, video.codec_context.thread_count = gop, 1
    video.codec_context.max_b_frames = b_frames if codec in ("libx264", "libx265") else 0
    if codec == "libx264":
        video.options = {"preset": "veryfast", "x264-params": "scenecut=0:b-adapt=0:rc-lookahead=0"}
    elif codec == "libx265":
        video.options = {"preset": "ultrafast", "x265-params": "log-level=none:pools=1"}
    return video, container.add_stream(audio, rate=rate, layout="mono") if audio else None


def send(container, video, sound, index):
    frame = av.VideoFrame.from_ndarray(draw_numbered(index), format="rgb24")
    frame = frame.reformat(format=video.pix_fmt, threads=1)
    frame.pts, frame.time_base = index, Fraction(1, FPS)
    container.mux(video.encode(frame))
    if sound:
        rate = sound.rate
        samples = np.arange(index * rate // FPS, (index + 1) * rate // FPS)
        wave = 9000 * np.sin(2 * np.pi * pitch_at(samples / rate) * samples / rate)
        piece = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], "s16", "mono")
        piece.sample_rate, piece.pts, piece.time_base = rate, int(samples[0]), Fraction(1, rate)
        container.mux(sound.encode(piece))


def write_talkie(path, seconds=12, prepare=None, **tracks):
    with av.open(str(path), "w") as container:
        video, sound = add_tracks(container, **tracks)
        if prepare:
            prepare(video)
        for index in range(round(seconds * FPS)):
            send(container, video, sound, index)
        container.mux([*video.encode(), *(sound.encode() if sound else ())])
    return path


def shown(data):
    """The time and number of each frame that a player would show."""
    with av.open(io.BytesIO(data)) as container:
        frames = container.decode(video=0)
        return [(frame.time, number_of(frame.to_ndarray(format="rgb24"))) for frame in frames]


def heard(data):
    """The sound at 8000 samples a second, from the clip's time zero."""
    resampler = av.AudioResampler("flt", "mono", 8000)
    with av.open(io.BytesIO(data)) as container:
        frames = list(container.decode(audio=0))
    pieces = [piece.to_ndarray()[0] for frame in frames for piece in resampler.resample(frame)]
    late = round(frames[0].time * 8000)
    return np.concatenate([np.zeros(max(0, late)), *pieces])[max(0, -late) :]


def pitch_of(samples):
    return np.abs(np.fft.rfft(samples, 8000)).argmax()


def check_pictures(data, start, end):
    """Every frame from `start` to `end` of the source, once, in order and on time."""
    times, numbers = zip(*shown(data), strict=True)
    assert list(numbers) == list(range(round(start * FPS), round(end * FPS)))
    np.testing.assert_allclose(times, np.arange(len(times)) / FPS, atol=0.002)


def check_sound(data, start, end, tolerance=0.1):
    """The pitch changes at each whole second of the source, within the tolerance."""
    samples = heard(data)
    assert abs(len(samples) / 8000 - (end - start)) < 0.25
    margin = tolerance + 0.1
    changes = [second for second in range(1, 100) if start + margin < second < end - margin]
    assert changes
    for second in changes:
        for begin in (second - tolerance - 0.05, second + tolerance):
            first = round((begin - start) * 8000)
            assert abs(pitch_of(samples[first : first + 400]) - pitch_at(begin)) < 20
