from contextlib import ExitStack
from fractions import Fraction

from ontal.workers.load import DecoderLoad
from ontal_models.video.packets import CodecConfig


def camera(codec="h264", width=1920, height=1080):
    return CodecConfig(codec, Fraction(1, 90_000), width=width, height=height)


def on_nvdec(load, configs):
    with ExitStack() as streams:
        return [streams.enter_context(load.place(config)) for config in configs]


def test_both_decoders_fill_in_step_and_empty_again():
    load = DecoderLoad(nvdec_streams=140, cores=16)
    for _ in range(2):
        placed = on_nvdec(load, [camera()] * 205)
        assert placed[0]
        assert sum(placed) == 140
        assert sum(placed[:41]) == 28


def test_what_nvdec_cannot_take_counts_against_the_cores():
    placed = on_nvdec(DecoderLoad(140, 16), [camera("av1", 3840, 2160), None, *[camera()] * 9])
    assert placed == [False, False, *[True] * 9]


def test_either_side_can_have_no_room_at_all():
    assert on_nvdec(DecoderLoad(0, 2), [camera()] * 3) == [False] * 3
    assert on_nvdec(DecoderLoad(1, 2), [camera(width=0, height=0)] * 3) == [True] * 3
