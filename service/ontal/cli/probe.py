"""`ontal probe`: what the decoder sees in a file or at a URL."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ontal.cli.options import with_settings
from ontal.cli.printing import JsonOption
from ontal.settings import ComputeSettings


@with_settings
def probe(
    source: Annotated[str, typer.Argument(help="A video file or a camera's URL.")],
    compute: ComputeSettings,
    as_json: JsonOption = False,
) -> None:
    """Show what the decoder sees: duration, upright size, codec, colour and decoder."""
    from ontal_models.video import demuxing, probing, urls

    remote = urls.is_url(source)
    cuda_index = None
    if compute.device != "cpu":  # torch takes a second to import
        from ontal_models.devices import choose_device

        cuda_index = choose_device(compute.device, compute.precision).cuda_index
    with demuxing.open_url(source) if remote else demuxing.open_file(Path(source)) as video:
        facts = asdict(probing.probe(video, read_to_end=not remote, cuda_index=cuda_index))
    if as_json:
        typer.echo(json.dumps(facts))
        return
    for name, value in facts.items():
        typer.echo(f"{name:<22}{'unknown' if value is None else value}")
