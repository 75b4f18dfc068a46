"""Generation under a rate limit, and the time and memory of generating and exporting many cases."""

import tempfile
from pathlib import Path

from .common import Row, moot, note, timed
from .teacher import stub_teacher, sums_project, traffic

LIMIT_PER_SECOND = 50


def run(only: list[str]) -> Row:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for setting in only or ("limit", "10000", "100000"):
            folder = Path(scratch) / setting
            rows.append(
                note({"setting": setting} | (_limited(folder) if setting == "limit" else _many(folder, int(setting))))
            )
    return {"ratios": {}, "rows": rows}


def _limited(folder: Path) -> Row:
    with stub_teacher(0.2, LIMIT_PER_SECOND) as url:
        timed(moot("generate", "-c", sums_project(folder, url, 1000, requests_per_minute=60 * LIMIT_PER_SECOND)))
        seen = traffic(url)
    return seen | {"percent_of_limit": 100 * seen["calls_per_second"] / LIMIT_PER_SECOND}


def _many(folder: Path, cases: int) -> Row:
    row: Row = {}
    with stub_teacher(0) as url:
        config = sums_project(folder, url, cases)
        for step, command in (
            ("generate", "generate"),
            ("rerun", "generate"),
            ("export", "export"),
            ("status", "status"),
        ):
            row[f"{step}_seconds"], row[f"{step}_mb"], _ = timed(moot(command, "-c", config))
    return row
