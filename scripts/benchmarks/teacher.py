"""The scripted teacher that the load benchmarks call, and a project that uses it."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from .common import ROOT, Row, free_port, serving


@contextmanager
def stub_teacher(delay: float, *limit: int) -> Iterator[str]:
    port = free_port()
    with serving([sys.executable, ROOT / "tests" / "support" / "stub.py", port, delay, *limit], port):
        yield f"http://127.0.0.1:{port}/v1"


def traffic(url: str) -> Row:
    """What the stub saw since it was last asked, timed from the first request to the last reply."""
    seen = json.load(build_opener(ProxyHandler({})).open(f"{url}/times"))
    starts, ends, statuses = zip(*seen["times"], strict=True)
    answered = statuses.count(200)
    rate = answered / (max(ends) - min(starts))
    return {
        "calls": answered,
        "refused": len(statuses) - answered,
        "calls_per_second": rate,
        "in_flight": seen["most_active"],
    }


def sums_project(folder: Path, url: str, cases: int, **teacher: object) -> Path:
    folder.mkdir()
    with (folder / "cases.jsonl").open("w") as file:
        for a in range(cases):
            case = {"question": f"What is {a} + 5?", "choices": [a + 5, a + 6, "none"], "answer": "A"}
            file.write(f"{json.dumps(case)}\n")
    config = {"cases": "cases.jsonl", "curation": {"accept": "checks"}}
    team = {"model": "gpt-4o-mini", "base_url": url, "concurrency": 256, **teacher}
    (folder / "moot.yaml").write_text(json.dumps(config | {"teacher": team}))
    return folder / "moot.yaml"
