"""A stream's sound, between the API's messages and the library's values."""

from fractions import Fraction

from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError
from ontal_models.video.packets import AudioConfig


def read_audio_format(message: pb.AudioFormat) -> AudioConfig:
    base = message.time_base
    if min(base.numerator, base.denominator) <= 0:
        raise InputError("The audio format needs a positive time base.")
    time_base = Fraction(base.numerator, base.denominator)
    return AudioConfig(
        message.codec, time_base, message.sample_rate, message.channels, message.extradata
    )


def write_audio_format(config: AudioConfig | None) -> pb.AudioFormat | None:
    if config is None:
        return None
    base = config.time_base
    return pb.AudioFormat(
        codec=config.codec,
        time_base=pb.Fraction(numerator=base.numerator, denominator=base.denominator),
        sample_rate=config.sample_rate,
        channels=config.channels,
        extradata=config.extradata,
    )
