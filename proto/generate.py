"""Regenerate the Python stubs in ontal_client.v1, or with --check, fail if they are out of date."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
CLIENT = ROOT / "clients" / "python"


def generate(folder: Path) -> None:
    programs = Path(sys.executable).parent
    subprocess.run(
        [
            *(sys.executable, "-m", "grpc_tools.protoc"),
            # Under its own path the module would be ontal.v1, inside the server's package.
            f"--proto_path=ontal_client/v1={ROOT / 'proto' / 'ontal' / 'v1'}",
            *(f"--{kind}_out={folder}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")),
            *(
                f"--plugin=protoc-gen-{name}={programs / f'protoc-gen-{name}'}"
                for name in ("mypy", "mypy_grpc")
            ),
            "ontal_client/v1/ontal.proto",
            "ontal_client/v1/clips.proto",
        ],
        check=True,
    )


def stale_files() -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        generate(Path(name))
        pairs = ((new, CLIENT / new.relative_to(name)) for new in Path(name).rglob("*.py*"))
        return [
            old.name
            for new, old in pairs
            if not old.exists() or old.read_bytes() != new.read_bytes()
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        generate(CLIENT)
    elif stale := stale_files():
        sys.exit(f"Out of date: {', '.join(stale)}. Run `python proto/generate.py`.")
