"""An evaluation's results, as `moot eval --json` prints them."""

from pathlib import Path

from ..debate.cases import Split
from ..debate.records import Record, digest
from ..workspace.project import Project
from ..workspace.versions import Version

Interval = tuple[float, float]


class Difference(Record):
    """How much better one system is than another on the same cases."""

    difference: float
    interval: Interval
    only_first: int
    only_second: int
    p_value: float


class Score(Record):
    """One system. A figure that the cases or the log cannot give is None."""

    accuracy: float | None
    n: int
    """The cases with a reference answer that a rule can grade."""
    interval: Interval | None
    rouge_l: float | None
    agreement: float | None
    """With the teacher's final answer."""
    agreement_rouge_l: float | None
    failed: int
    unreviewed: int
    abstained: int
    tokens_per_case: float | None
    cost_per_case: float | None


class Evaluation(Record):
    verdict: str
    split: Split
    cases: int
    students: str
    base: str
    systems: dict[str, Score]
    retention: float | None
    retention_interval: Interval | None
    student_minus: dict[str, Difference]
    notes: list[str]
    report: Path
    recipe: str


def evaluation_recipe(project: Project, version: Version) -> str:
    """Changes with anything that could change the scores."""
    return digest(
        version.recipe, project.store.teaching_version(), project.protocol.version, project.config.engine.model_dump()
    )


def report_path(project: Project, version: Version, split: Split) -> Path:
    return project.reports / f"{version.name}-{split}.html"


def is_evaluated(project: Project, version: Version) -> bool:
    path = report_path(project, version, "test").with_suffix(".json")
    return path.exists() and Evaluation.model_validate_json(path.read_bytes()).recipe == evaluation_recipe(
        project, version
    )
