"""Bringing cases into a project: read, masked if asked, given their splits, and compared."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..debate.cases import Split
from ..debate.errors import MootError
from .identifiers import redact
from .project import Project
from .reading.cases import Reading, read_cases, summary
from .settings import HubSource
from .splits import assign_splits, leaks
from .store import Placement


def take_in(
    project: Project, sources: Sequence[tuple[Path | HubSource, Split | None]] = (), *, keep_rest: bool = False
) -> Reading:
    """The cases of `sources`, by default the config's, each with its split. Nothing is stored."""
    config = project.config
    sources = sources or [(project.locate(s) if isinstance(s, Path) else s, split) for s, split in config.sources]
    if not sources:
        raise MootError(f"{project.path or 'moot.yaml'}: `cases` is not set; name your file of questions there")
    reading = read_cases(sources, config.columns, keep_rest=keep_rest, clean=partial(redact, privacy=config.privacy))
    stored: list[Placement] = []
    if project.has_store:
        stored = project.store.placements()
        forgotten = {entry.case.id for entry in reading.entries if project.store.is_forgotten(entry.case.id)}
        reading.notes += summary(sorted(forgotten), "forgotten cases left out")
        reading.entries = [entry for entry in reading.entries if entry.case.id not in forgotten]
    cases = assign_splits(reading.cases, stored, config.splits)
    reading.entries = [entry._replace(case=case) for entry, case in zip(reading.entries, cases, strict=True)]
    reading.notes += _copies(reading, stored)
    return reading


def _copies(reading: Reading, stored: list[Placement]) -> list[str]:
    read = {case.id: Placement(case.id, case.split or "train", case.group, case.likeness) for case in reading.cases}
    first: dict[str, str] = {}
    alike = [f"{p.id} and {first[p.likeness]}" for p in read.values() if first.setdefault(p.likeness, p.id) != p.id]
    twins = leaks([*read.values(), *(place for place in stored if place.id not in read)])
    leaked = [f"{case_id} (like {twin.split} case {twin.id})" for case_id, twin in twins.items()]
    return summary(alike, "duplicates or near-duplicates") + summary(
        leaked, "training cases copy a dev or test case, or share its group, and are not trained on"
    )
