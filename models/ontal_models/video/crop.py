"""The part of the picture to analyse."""

from dataclasses import dataclass
from typing import Self

from ontal_models.errors import InputError


@dataclass(frozen=True)
class Crop:
    """Edges as fractions of the upright picture, so that they outlive a change of resolution."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.left < self.right <= 1 and 0 <= self.top < self.bottom <= 1):
            raise InputError(
                f"A crop needs 0 <= left < right <= 1 and 0 <= top < bottom <= 1, not {self}."
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            left, top, right, bottom = map(float, text.split(","))
        except ValueError:
            raise InputError(
                f"A crop is four fractions, left,top,right,bottom, such as 0.5,0,1,1, not {text!r}."
            ) from None
        return cls(left, top, right, bottom)

    def __str__(self) -> str:
        return ",".join(f"{edge:g}" for edge in (self.left, self.top, self.right, self.bottom))

    def box(self, width: int, height: int, quarter_turns: int = 0) -> tuple[int, int, int, int]:
        """(x, y, width, height) in a stored picture that anticlockwise turns make upright.

        Edges inside the picture fall on even pixels, where chroma samples start.
        """
        left, top, right, bottom = self.left, self.top, self.right, self.bottom
        for _ in range(quarter_turns % 4):
            left, top, right, bottom = 1 - bottom, left, 1 - top, right
        x, box_width = _pixel_span(left, right, width)
        y, box_height = _pixel_span(top, bottom, height)
        return x, y, box_width, box_height


def _pixel_span(start: float, end: float, pixels: int) -> tuple[int, int]:
    first = min(2 * round(start * pixels / 2), max(0, pixels - 2) // 2 * 2)
    last = pixels if end == 1 else min(pixels, max(first + 2, 2 * round(end * pixels / 2)))
    return first, last - first
