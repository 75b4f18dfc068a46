"""Debates per minute by the same students on the same cases, against PEFT and Ollama, all in 16 bits."""

import asyncio
import gc
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from moot.debate.cases import Case
from moot.debate.holding import hold
from moot.debate.models import Cast
from moot.debate.transcripts import Transcript
from moot.inference import Debater
from moot.inference.bases import project_base
from moot.inference.packages import package
from moot.pipeline.samples import sample_project
from moot.pipeline.status import is_trained
from moot.workspace.project import Project
from moot.workspace.versions import current_version

from .common import BENCH, SMALL, Row, compare, gpu_base, moot, note, timed
from .ollama_peer import find_ollama, ollama_server
from .peft_peer import PeftStudents

ON_GPU = torch.cuda.is_available()


class Setting(NamedTuple):
    base: str
    epochs: float
    labels: int
    cases: int
    batches: tuple[int, ...] = ()
    """PEFT's batch sizes. With none, moot runs alone, for its latency and memory."""
    parallels: tuple[int, ...] = ()


LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"
SETTINGS = (
    {"1.7B": Setting("", 2, 1, 400, (100, 400)), "1.7B-long": Setting("", 2, 22, 100, (100,))}
    if ON_GPU
    else {
        "135M": Setting(SMALL, 2, 1, 64, (32, 64), (4, 16)),
        "135M-long": Setting(SMALL, 2, 22, 16),
        "360M": Setting(LARGER, 0.2, 1, 32),
        "360M-long": Setting(LARGER, 0.2, 22, 8),
    }
)
ONE_BY_ONE = 5


def run(only: list[str]) -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            note({"setting": name} | row) for name in only or SETTINGS for row in _sides(SETTINGS[name], Path(scratch))
        ]
    return compare(rows, "debates_per_minute")


def students(base: str, epochs: float) -> Project:
    """Students trained on the demo's recording, once."""
    path, settings = base or gpu_base(), [f"training.epochs={epochs}", f"training.later_epochs={epochs / 2}"]
    project = sample_project(BENCH / f"students-{Path(path).name}", path, *settings)
    if not is_trained(project):
        timed(moot("train", "-c", project.path, *(f"--set={setting}" for setting in settings)))
    return project


def _sides(setting: Setting, scratch: Path) -> Iterator[Row]:
    trained = students(setting.base, setting.epochs)
    version, base = current_version(trained), project_base(trained)
    source = sample_project(BENCH / f"rows-{setting.labels}", base, labels=setting.labels).store
    # Only a GPU needs more cases than the 100 of the test split.
    *cases, spare = [*source.cases("test"), *source.cases("train")][: setting.cases + 1]

    def fresh() -> list[str]:
        """A new store, so that no reply is found in it."""
        return [f"workdir={tempfile.mkdtemp(dir=scratch)}", f"student.folder={version.folder}"]

    def through(project: Project, asked: Sequence[Case], *, together: bool) -> Row:
        with Debater(project) as debater:
            debater.ask_many([spare])
            return _score(asked, debater.ask_many, together=together)

    single = through(Project(trained.path, fresh()), cases[:ONE_BY_ONE], together=False)
    flags = [part for override in fresh() for part in ("--set", override)]
    choices = [part for choice in spare.choices for part in ("--choice", choice)]
    cold, _, _ = timed(moot("ask", spare.question, *choices, "--context", spare.context, "-c", trained.path, *flags))
    file = scratch / "cases.jsonl"
    file.write_text("".join(f"{case.model_dump_json()}\n" for case in cases))
    whole, memory, _ = timed(moot("ask", "--cases", file, "-c", trained.path, *flags))
    extras = {"start_up_seconds": cold - single["one_case_seconds"], "cli_seconds": whole, "cli_peak_mb": memory}
    ours = through(Project(trained.path, fresh()), cases, together=True)
    yield {"side": "moot", **ours, "one_case_seconds": single["one_case_seconds"], **extras}
    if not setting.batches:
        return

    peer = PeftStudents(base, version.adapters, 1, trained.config.engine.max_tokens + 32)
    cast = Cast("peft", dict.fromkeys(version.roles, peer))

    async def debates(asked: Sequence[Case]) -> list[Transcript]:
        return await asyncio.gather(*(hold(trained.protocol, cast, case) for case in asked))

    asyncio.run(debates([spare]))
    yield {"side": "peft-loop", **_score(cases[:ONE_BY_ONE], lambda asked: asyncio.run(debates(asked)), together=False)}
    for peer.batch in setting.batches:
        yield {
            "side": "peft-batched",
            "batch": peer.batch,
            **_score(cases, lambda a: asyncio.run(debates(a)), together=True),
        }
    gc.collect()

    for parallel in setting.parallels:
        if not (program := find_ollama()):
            print("Ollama is not installed, so it is left out.", file=sys.stderr)
            return
        if not (folder := trained.workdir / f"ollama-{version.name}").exists():
            package(trained, "ollama", folder)
        with ollama_server(program, folder, parallel) as url:
            served = [fresh()[0], f"casts.ollama.base_url={url}", f"casts.ollama.concurrency={parallel}"]
            yield {
                "side": "ollama",
                "parallel": parallel,
                **through(Project(folder / "moot.yaml", served), cases, together=True),
            }


def _score(cases: Sequence[Case], debate: Callable[[Sequence[Case]], list[Transcript]], *, together: bool) -> Row:
    transcripts, times = [], []
    for group in [cases] if together else [[case] for case in cases]:
        started = time.perf_counter()
        transcripts += debate(group)
        times.append(time.perf_counter() - started)
    usages = [turn.usage for transcript in transcripts for turn in transcript.turns]
    return {
        "debates_per_minute": 60 * len(cases) / sum(times),
        "cases": len(cases),
        "accuracy": statistics.fmean(t.answer == case.answer for t, case in zip(transcripts, cases, strict=True)),
        "complete": sum(transcript.status == "complete" for transcript in transcripts),
        "tokens_in": sum(usage.tokens_in or 0 for usage in usages),
        "tokens_out": sum(usage.tokens_out or 0 for usage in usages),
    } | ({} if together else {"one_case_seconds": statistics.median(times)})
