"""The most that one stream may ask of a decoder."""

from ontal_models.errors import InputError

MAX_SIDE = 8192
MAX_PIXELS = 8192 * 4320
MAX_FRAME_RATE = 300
# A frame stands for this long at most. Beyond it, video is missing rather than slow.
MAX_FRAME_SECONDS = 2.05


class LimitExceeded(InputError):
    """The video may be sound, but it is larger or faster than the limits allow."""


def check_resolution(width: int, height: int, name: str = "The video") -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise LimitExceeded(
            f"{name} is {width}x{height}, over the limit of {MAX_SIDE} pixels a side "
            f"and {MAX_PIXELS / 1e6:.0f} megapixels."
        )
