"""The settings that turn a network's outputs into instances."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ontal_models.calibration import Calibration

Mode = Literal["completion", "early"]
MODES: tuple[Mode, ...] = ("completion", "early")


class ModeSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # None if the model has no SuppressNet for this mode, so that the first proposal wins.
    gate_threshold: float | None = Field(default=0.7, ge=0, le=1)
    calibration: Calibration = Calibration()


class Decoding(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    refine_boundaries: bool = True
    # Snippets added at each end of an instance: overlap suffers less from too long than too short.
    margin: float = Field(default=0.25, ge=0, le=4)
    proposal_floor: float = Field(default=0.02, ge=0, le=1)
    history: int = Field(default=8, ge=2, le=1024)
    gate_width: int = Field(default=32, ge=1, le=4096)
    completion: ModeSettings = ModeSettings()
    early: ModeSettings = ModeSettings()
    snippet_calibration: Calibration = Calibration()

    def mode(self, name: Mode) -> ModeSettings:
        return self.early if name == "early" else self.completion
