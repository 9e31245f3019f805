"""What a manifest says about a teacher. Free of torch, so that listing models is quick."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from ontal_models.calibration import Calibration


class TeacherShape(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    width: int = Field(default=64, ge=2, le=8192, multiple_of=2)
    # The paper's embedder sees three snippets. Each dilation widens that on both sides.
    dilations: tuple[PositiveInt, ...] = Field(default=(), max_length=8)

    @property
    def reach(self) -> int:
        """How many snippets on each side a score depends on."""
        return 1 + sum(self.dilations)


class TeacherFacts(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    network: TeacherShape
    members: int = Field(ge=1, le=16)
    # Where in their snippets the labelled points lay, on average: the time that a score describes.
    phase: float = Field(default=0.5, ge=0, le=1)
    min_video_score: float = Field(default=0.0, ge=0, le=1)
    snippet_calibration: Calibration = Calibration()
    instance_calibration: Calibration = Calibration()
