"""Teacher calls per second against one loopback stub, with every reply stored, beside Curator and distilabel."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .common import BENCH, Row, compare, moot, note, timed
from .teacher import stub_teacher, sums_project, traffic

CASES = 2000
IN_FLIGHT = 256
REPLY_SECONDS = 0.2
PEERS = {"curator": ["bespokelabs-curator==0.1.31"], "distilabel": ["distilabel[openai]==1.5.3", "requests"]}


def run(only: list[str]) -> Row:
    pythons = {peer: _environment(peer) for peer in PEERS if peer in only or not only}
    with tempfile.TemporaryDirectory() as name, stub_teacher(REPLY_SECONDS) as url:
        scratch = Path(name)
        commands = {"moot": moot("generate", "-c", sums_project(scratch / "moot", url, CASES))}
        for peer, python in pythons.items():
            commands[peer] = [
                python,
                Path(__file__).parent / "peers" / f"{peer}_chain.py",
                url,
                CASES,
                IN_FLIGHT,
                scratch / peer,
            ]
        rows = []
        for side, command in commands.items():
            with (BENCH / f"{side}.log").open("w") as log:
                seconds, memory, _ = timed(command, env=os.environ | _offline(scratch), stderr=log)
            whole = {"whole_run_seconds": seconds, "peak_mb": memory}
            rows.append(note({"setting": "200 ms", "side": side, **traffic(url), **whole}))
    return compare(rows, "calls_per_second")


def _environment(peer: str) -> Path:
    """The peer's own Python, so that it is no dependency of moot."""
    folder = BENCH / peer
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "-q", *PEERS[peer]], check=True, stdout=sys.stderr)
        (folder / "ready").touch()
    return folder / "bin" / "python"


def _offline(scratch: Path) -> dict[str, str]:
    BENCH.mkdir(exist_ok=True)
    tokenizers = next(BENCH.glob("curator/lib/*/site-packages/litellm/litellm_core_utils/tokenizers"), scratch)
    return {
        "TELEMETRY_ENABLED": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "TIKTOKEN_CACHE_DIR": str(tokenizers),
        "CURATOR_CACHE_DIR": str(scratch / "curator-cache"),
        "CURATOR_DISABLE_RICH_DISPLAY": "1",
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(scratch / "hf"),
    }
