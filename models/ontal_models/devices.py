"""Where networks run, and in what precision."""

import re
from dataclasses import dataclass

import torch

from ontal_models.errors import InputError

PRECISIONS = ("fp32", "bf16", "int8")


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str

    @property
    def dtype(self) -> torch.dtype:
        """int8 is for X-CLIP's layers. Other networks then take the device's fastest float."""
        is_bf16 = self.precision == "bf16" or (self.precision == "int8" and _has_bf16(self.device))
        return torch.bfloat16 if is_bf16 else torch.float32

    @property
    def cuda_index(self) -> int | None:
        """The GPU to decode on, or None to decode in software."""
        return self.device.index if self.device.type == "cuda" else None

    def autocast(self, wanted: bool = True) -> torch.autocast:
        """Products in this precision, for training, whose weights stay in fp32."""
        is_bf16 = wanted and self.dtype == torch.bfloat16
        return torch.autocast(self.device.type, torch.bfloat16, is_bf16)

    def suits(self, width: int) -> bool:
        """On a CPU, a narrow network spends its time between products, where bf16 adds casts."""
        return self.device.type == "cuda" or width >= 256

    def __str__(self) -> str:
        return f"{self.device} in {self.precision}"


def choose_device(device: str = "auto", precision: str = "auto") -> Compute:
    """Prefer CUDA, and the fewest bits that have instructions: emulated, they are slower."""
    chosen = _device(device)
    if precision == "auto":
        precision = "int8" if _has_int8(chosen) else "bf16" if _has_bf16(chosen) else "fp32"
    if precision == "int8" and not _has_int8(chosen):
        raise InputError(f"int8 needs a processor with AVX-512 VNNI, which {chosen} is not.")
    if precision not in PRECISIONS:
        raise InputError(
            f"The precision must be auto or one of {', '.join(PRECISIONS)}, not {precision!r}."
        )
    return Compute(chosen, precision)


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    match = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if not match:
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"The device {name} is not available: torch sees {count} CUDA devices.")
    return torch.device("cuda", index)


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def _has_int8(device: torch.device) -> bool:
    """Without VNNI, oneDNN adds pairs of products in 16 bits, which overflow."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported()
