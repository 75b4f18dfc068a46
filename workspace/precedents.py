"""Approved rulings on training cases, found by their likeness to a new case."""

from collections.abc import Sequence
from pathlib import Path

from ..debate.cases import Case
from ..debate.pooling import Precedent
from ..debate.records import Record
from .files import write_text
from .search import KeywordIndex

PRECEDENTS = "precedents.jsonl"
SHOWN = 3
MOST_CHARS = 2000


class Ruling(Record):
    case_id: str
    likeness: str
    question: str
    reasoning: str
    answer: str


class Precedents:
    def __init__(self, rulings: Sequence[Ruling]) -> None:
        self._rulings = [ruling for ruling in rulings if len(ruling.reasoning) <= MOST_CHARS]
        self._index = KeywordIndex(f"{r.question} {r.reasoning} {r.answer}" for r in self._rulings)

    def __call__(self, case: Case) -> list[Precedent]:
        return [Precedent(ruling.case_id, ruling.reasoning) for ruling in self.nearest(case)]

    def nearest(self, case: Case) -> list[Ruling]:
        """The nearest rulings, but never the one on the case itself or a copy of it."""
        numbers = self._index.search(" ".join((case.question, *case.choices, case.context)), 2 * SHOWN)
        found: list[Ruling] = []
        room, likeness = MOST_CHARS, case.likeness
        for ruling in (self._rulings[number] for number in numbers):
            if ruling.likeness != likeness and len(ruling.reasoning) <= room:
                found.append(ruling)
                room -= len(ruling.reasoning)
        return found[:SHOWN]


def write_rulings(folder: Path, rulings: Sequence[Ruling]) -> None:
    write_text(folder / PRECEDENTS, "".join(f"{ruling.model_dump_json()}\n" for ruling in rulings))


def read_rulings(folder: Path) -> list[Ruling]:
    with (folder / PRECEDENTS).open("rb") as lines:
        return [Ruling.model_validate_json(line) for line in lines]
