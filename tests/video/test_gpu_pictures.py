"""The torch conversion that follows NVDEC, against FFmpeg's. All but one test run on a CPU."""

import av
import numpy as np
import pytest
import torch

from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.devices import choose_device
from ontal_models.video.crop import Crop
from ontal_models.video.gpu_pictures import picture_from_gpu_frame
from ontal_models.video.pictures import Orientation, PictureMaker
from ontal_models.video.snippets import Snippet
from ontal_models.video.stream import SnippetStream
from tests.drawn_videos import draw_frame, write_video
from tests.tiny_backbones import tiny_xclip
from tests.video.streaming import RECIPE, pictures, run
from tests.video.test_pictures import joined

MEAN_LEVELS = 0.5
MAX_LEVELS = 3
FEATURE_ERROR = 0.02


def both_ways(frame, size, crop, orientation):
    box = orientation.stored_box(crop, frame.width, frame.height)
    in_torch = picture_from_gpu_frame(frame, box, size, orientation)
    return in_torch, PictureMaker(size, crop)(frame, orientation)


def textured_frame(seconds, pixel_format):
    noise = np.random.default_rng(0).integers(0, 20, (360, 640, 3))
    pixels = (draw_frame(seconds, 640, 360) * 0.7 + 30 + noise).astype(np.uint8)
    return av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(format=pixel_format)


@pytest.mark.parametrize("pixel_format", ["nv12", "p010le"])
@pytest.mark.parametrize("color_range", [0, 1, 2])
@pytest.mark.parametrize("color_space", [1, 2, 4, 6, 7, 9])
def test_torch_converts_as_ffmpeg_does(pixel_format, color_space, color_range):
    frame = textured_frame(0, pixel_format)
    frame.colorspace, frame.color_range = color_space, color_range
    orientation = Orientation(color_space % 4, mirrored=color_range == 1)
    in_torch, in_ffmpeg = both_ways(frame, 224, Crop(0.1, 0.05, 0.9, 1), orientation)
    error = np.abs(in_torch.numpy().astype(int) - in_ffmpeg)
    assert error.mean() < MEAN_LEVELS
    assert error.max() <= MAX_LEVELS


def test_both_conversions_give_the_same_feature(tmp_path):
    backbone = Backbone(resolve_recipe(str(tiny_xclip(tmp_path))), choose_device("cpu", "fp32"))
    frames = [textured_frame(n / 8, "nv12") for n in range(8)]
    clips = zip(*(both_ways(frame, 32, Crop(), Orientation()) for frame in frames), strict=True)
    snippets = [Snippet(0, 0.25, clip, 0.25) for clip in clips]
    in_torch, in_ffmpeg = backbone.embed([ClipHistory(), ClipHistory()], snippets)
    assert (in_torch - in_ffmpeg).norm() / in_ffmpeg.norm() < FEATURE_ERROR


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_nvdec_gives_the_software_pictures_across_a_change_of_resolution(tmp_path):
    small = write_video(tmp_path / "small.ts", 1, width=320, height=240)
    config, packets = joined(small, write_video(tmp_path / "large.ts", 1, width=640, height=360))
    stream = SnippetStream(RECIPE, cuda_index=0)
    results = stream.configure(config)
    for packet in packets:
        results += stream.push(packet)
    results += stream.finish()
    assert stream.decoder == "nvdec"
    on_gpu = torch.stack([picture for snippet in results for picture in snippet.pictures])
    assert np.abs(on_gpu.cpu().numpy() - pictures(run(config, packets))).mean() < MEAN_LEVELS
