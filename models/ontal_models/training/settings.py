"""What training can be told. `None` means that it is worked out from the training data."""

from dataclasses import dataclass, replace
from typing import Literal

from ontal_models.aapl.facts import TeacherShape
from ontal_models.errors import InputError
from ontal_models.oat.decoding import Decoding
from ontal_models.oat.paper import PAPER_DECODING, PAPER_SHAPE
from ontal_models.oat.shape import NetworkShape


@dataclass(frozen=True)
class Optimiser:
    rate: float
    weight_decay: float = 0.05
    decoupled: bool = True  # AdamW rather than Adam
    updates: int | None = None


@dataclass(frozen=True)
class Augmentation:
    feature_dropout: bool = True
    scene_shift: float = 0.5  # how far a recording moves along the difference of two others' means
    stretch: float = 0.2  # the greatest change of speed, as a logarithm; for the student alone
    join: bool = True  # run recordings together, as cuts in a live stream do


@dataclass(frozen=True)
class TeacherSettings:
    width: int | None = 64  # None is the feature's own, as in the paper
    dilations: tuple[int, ...] = (1, 2, 4)
    dropout: float = 0.2
    optimiser: Optimiser = Optimiser(rate=5e-3)
    excerpt: int = 96  # snippets in each of a batch's 16 excerpts, at most
    video_weight: float = 0.05
    video_ratios: tuple[int, int] = (8, 3)
    plain_video_loss: bool = False
    contrast_weight: float = 0.03
    temperature: float = 0.3
    foreground_above: float = 0.9
    background_below: float = 0.05
    min_video_score: float = 0.0
    # How much the teacher's scores count between labelled points. At 0, boundaries lie halfway.
    trust: float = 1.0

    def shape(self, feature_width: int) -> TeacherShape:
        width = self.width or feature_width + feature_width % 2
        return TeacherShape(width=width, dilations=self.dilations)


@dataclass(frozen=True)
class StudentSettings:
    shape: NetworkShape = NetworkShape(decoder_layers=1)
    fit_to_actions: bool = True  # replace the shape's window and anchors
    dropout: float = 0.0
    optimiser: Optimiser = Optimiser(rate=5e-3)
    excerpts: int = 8  # in a batch
    steps: int = 96  # in a batch, drawn from those excerpts
    distil: bool = True  # learn each snippet's soft label, and not just the pseudo-segments
    ensemble: bool = True  # keep the folds' networks, rather than train one more on everything
    decoding: Decoding = Decoding()


@dataclass(frozen=True)
class TrainingSettings:
    teacher: TeacherSettings = TeacherSettings()
    student: StudentSettings = StudentSettings()
    augmentation: Augmentation = Augmentation()
    folds: int = 4
    seed: int = 0


Size = Literal["small", "medium", "paper"]

STUDENTS: dict[Size, StudentSettings] = {
    "small": StudentSettings(),
    "medium": StudentSettings(
        NetworkShape(width=192, feed_forward=384, encoder_layers=2, decoder_layers=2),
        optimiser=Optimiser(rate=1e-3, updates=4000),
        excerpts=16,
        steps=128,
    ),
    "paper": StudentSettings(
        PAPER_SHAPE,
        fit_to_actions=False,
        dropout=0.3,
        optimiser=Optimiser(rate=1e-4, weight_decay=1e-4, decoupled=False, updates=8000),
        excerpts=64,
        steps=128,
        ensemble=False,
        decoding=PAPER_DECODING,
    ),
}


def _table_10(
    rate: float,
    weight_decay: float,
    video_weight: float,
    contrast_weight: float,
    temperature: float,
    foreground_above: float,
    background_below: float,
    excerpt: int = 100,
    video_ratios: tuple[int, int] = (8, 3),
) -> TeacherSettings:
    return TeacherSettings(
        width=None,
        dilations=(),
        dropout=0.7,
        optimiser=Optimiser(rate, weight_decay, decoupled=False, updates=2000),
        excerpt=excerpt,
        video_weight=video_weight,
        video_ratios=video_ratios,
        contrast_weight=contrast_weight,
        temperature=temperature,
        foreground_above=foreground_above,
        background_below=background_below,
        min_video_score=0.25,
    )


# As AAPL's paper gives them, not retuned: its authors found them with losses scaled otherwise.
TEACHERS = {
    "default": TeacherSettings(),
    "thumos14": _table_10(1e-4, 1e-3, 3.0, 0.1, 0.1, 1.0, 0.05, excerpt=750),
    "fineaction": _table_10(1e-4, 1e-4, 0.003, 0.01, 0.1, 1.0, 0.5),
    "gtea": _table_10(1e-4, 0.0, 0.3, 0.03, 0.3, 0.5, 0.0),
    "beoid": _table_10(1e-3, 1e-4, 0.3, 30.0, 0.3, 0.5, 0.0),
    "activitynet": _table_10(1e-4, 1e-4, 1e-3, 1e-3, 1.0, 0.95, 0.5, 50, video_ratios=(2, 10)),
}


def choose_settings(
    size: Size = "small", teacher: str = "default", updates: int | None = None, seed: int = 0
) -> TrainingSettings:
    if teacher not in TEACHERS:
        raise InputError(f"The teacher must be one of {', '.join(TEACHERS)}, not {teacher!r}.")
    teaching, learning = TEACHERS[teacher], STUDENTS[size]
    if updates:
        teaching = replace(teaching, optimiser=replace(teaching.optimiser, updates=updates))
        learning = replace(learning, optimiser=replace(learning.optimiser, updates=updates))
    return TrainingSettings(teaching, learning, seed=seed)
