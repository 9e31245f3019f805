"""Small videos that tests draw for themselves."""

import av
import numpy as np


def draw_frame(seconds, width=96, height=64):
    """A bright blob that wanders over a changing gradient. No two moments or turns look alike."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    blob_x, blob_y = 0.5 + 0.4 * np.sin(2.1 * seconds), 0.5 + 0.3 * np.cos(1.3 * seconds)
    blob = np.exp(-((x - blob_x) ** 2 + (y - blob_y) ** 2) / 0.03)
    background = np.dstack([x, y, np.full_like(x, 0.5 + 0.5 * np.sin(0.9 * seconds))])
    return (20 + 130 * background + 100 * blob[..., None]).astype(np.uint8)


def write_video(
    path,
    seconds=2.0,
    fps=24,
    width=96,
    height=64,
    codec="libx264",
    keyframe_interval=12,
    b_frames=0,
    draw=draw_frame,
    prepare=None,
    container_options=None,
):
    """The suffix chooses the container. `prepare` may change the track before it is written."""
    with av.open(str(path), "w", container_options=container_options) as container:
        track = container.add_stream(codec, rate=fps, width=width, height=height)
        track.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        track.codec_context.gop_size = keyframe_interval
        track.codec_context.max_b_frames = b_frames
        track.codec_context.thread_count = 1
        if codec == "libx264":
            track.options = {
                "preset": "veryfast",
                "qp": "10",
                "x264-params": "scenecut=0:b-adapt=0",
            }
        if prepare:
            prepare(track)
        for index in range(round(seconds * fps)):
            pixels = np.ascontiguousarray(draw(float(index / fps), width, height))
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(
                format=track.pix_fmt,
                dst_colorspace="ITU709" if track.codec_context.colorspace == 1 else "ITU601",
                dst_color_range=track.codec_context.color_range,
                threads=1,
            )
            frame.pts = index
            container.mux(track.encode(frame))
        container.mux(track.encode())
    return path
