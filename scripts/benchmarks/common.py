"""What the benchmarks share."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[2]
BENCH = ROOT / ".bench"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"

Row = dict[str, Any]


def note(row: Row) -> Row:
    """Shows a result as soon as it is known."""
    print(
        json.dumps({k: round(v, 2) if isinstance(v, float) else v for k, v in row.items()}), file=sys.stderr, flush=True
    )
    return row


def compare(rows: list[Row], measure: str) -> Row:
    """For each peer, moot's lowest ratio over the settings, against the peer's best variant in each."""
    best: dict[tuple[str, str], float] = {}
    for row in rows:
        key = row["setting"], row["side"]
        best[key] = max(best.get(key, 0), row.get(measure) or 0)
    ratios: dict[str, float] = {}
    for (setting, side), speed in best.items():
        if not side.startswith("moot") and speed:
            ratios[side] = min(ratios.get(side, float("inf")), best[setting, "moot"] / speed)
    return {"ratios": ratios, "rows": rows}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command: Sequence[object], port: int, **options: Any) -> Iterator[psutil.Popen]:
    """A server that listens on `port` for the length of the block."""
    process = psutil.Popen([*map(str, command)], **{"stdout": sys.stderr, **options})
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        else:
            raise SystemExit(f"{command[0]} ended before it listened")
        yield process
    finally:
        for part in [*process.children(recursive=True), process] if process.poll() is None else []:
            part.kill()
        process.wait()


def timed(command: Sequence[object], **options: Any) -> tuple[float, float, str]:
    """A command's seconds, peak memory in MB, and output."""
    started, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as file:
        process = psutil.Popen([*map(str, command)], stdin=subprocess.DEVNULL, stdout=file, **options)
        # The system's own peak for a child starts from its parent's, so the memory is sampled.
        while process.poll() is None:
            time.sleep(0.02)
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
        seconds = time.monotonic() - started
        file.seek(0)
        output = file.read()
    if process.returncode:
        raise SystemExit(f"failed: {command}\n{output[-2000:]}")
    return seconds, peak / 2**20, output


def moot(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "moot.cli", *arguments]


def gpu_base() -> Path:
    """A GPU machine may have no network, and speed does not depend on the weights' values."""
    from moot.pipeline.random_models import SHAPES, write_random_model

    folder = BENCH / "random-1.7B"
    return folder if (folder / "model.safetensors.index.json").exists() else write_random_model(folder, SHAPES["1.7B"])
