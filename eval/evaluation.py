"""Comparing the students with their teacher, their base model and their own solver."""

from collections.abc import Sequence
from typing import Any

from ..debate.cases import Split
from ..debate.transcripts import Transcript
from ..inference.runner import Runner
from ..workspace.files import write_text
from ..workspace.versions import current_version
from .results import Difference, Evaluation, Interval, Score, evaluation_recipe, report_path
from .systems import Exam, answer_all, set_exam, total_tokens


async def evaluate(
    runner: Runner, split: Split = "test", limit: int | None = None, casts: Sequence[str] = (), *, base: bool = True
) -> Evaluation:
    """Scores every system on a split, and writes the report. `casts` are scored beside the usual ones."""
    project = runner.project
    version = current_version(project)
    exam = set_exam(project, split, version, limit)
    answers = await answer_all(runner, exam, casts, base=base)
    # These take seconds to import, which a mistake in the config should not wait for.
    from .metrics import match
    from .report import write_report
    from .statistics import paired, ratio_interval

    def against(wanted: Sequence[str | None], transcripts: list[Transcript]) -> dict[str, Any]:
        rows = [(t.answer, text, t.case.choices) for t, text in zip(transcripts, wanted, strict=False) if text]
        return match(rows, str(project.workdir / ".metrics"))

    graded = {name: against([case.answer for case in exam.cases], found) for name, found in answers.items()}
    agreed = {name: against([t.answer for t in exam.teacher], found) for name, found in answers.items()}
    systems = {name: _score(answers[name], graded[name], agreed[name]) for name in answers}
    ours, theirs = graded["student"]["marks"], graded.get("teacher", {}).get("marks", [])
    retention = sum(ours) / sum(theirs) if sum(theirs) else None
    interval = ratio_interval(ours, theirs) if retention is not None else None
    differences = {name: paired(ours, graded[name]["marks"]) for name in answers if name != "student" and ours}
    evaluation = Evaluation(
        verdict=_verdict(systems, retention, interval, differences, split),
        split=split,
        cases=len(exam.cases),
        students=version.name,
        base=version.base,
        systems=systems,
        retention=retention,
        retention_interval=interval,
        student_minus=differences,
        notes=[*project.config.notes, *exam.notes, *_caveats(exam, len(ours))],
        report=report_path(project, version, split),
        recipe="" if limit else evaluation_recipe(project, version),
    )
    write_report(evaluation, exam.cases, answers, version)
    write_text(evaluation.report.with_suffix(".json"), evaluation.model_dump_json(indent=2))
    return evaluation


def _score(transcripts: list[Transcript], graded: dict[str, Any], agreed: dict[str, Any]) -> Score:
    usages = [turn.usage for transcript in transcripts for turn in transcript.turns]
    counted = usages and all(usage.tokens_out is not None for usage in usages)
    priced = usages and all(usage.cost is not None for usage in usages)
    return Score(
        accuracy=graded["share"],
        n=len(graded["marks"]),
        interval=graded["interval"],
        rouge_l=graded["rouge_l"],
        agreement=agreed["share"],
        agreement_rouge_l=agreed["rouge_l"],
        failed=sum(transcript.status == "failed" for transcript in transcripts),
        unreviewed=sum(transcript.status == "unreviewed" for transcript in transcripts),
        abstained=sum(transcript.abstained for transcript in transcripts),
        tokens_per_case=total_tokens(transcripts) / len(transcripts) if counted else None,
        cost_per_case=sum(usage.cost or 0 for usage in usages) / len(transcripts) if priced else None,
    )


def _verdict(
    systems: dict[str, Score],
    retention: float | None,
    interval: Interval | None,
    minus: dict[str, Difference],
    split: Split,
) -> str:
    student = systems["student"]
    if student.accuracy is None:
        if student.agreement is not None:
            return (
                f"The students agree with the teacher on {student.agreement:.0%} of the {split} cases. No reference "
                "answers can be graded, so this is agreement, not accuracy."
            )
        return (
            "These answers are prose or have no reference, so there is no accuracy. Read the transcripts to judge them."
        )
    said = [f"The students answer {student.accuracy:.0%} of {student.n:,} {split} cases correctly."]
    if retention is not None and interval:
        said.append(
            f"That is {retention:.0%} of the teacher's accuracy (plausibly {interval[0]:.0%} to {interval[1]:.0%})."
        )
    for name, what in (("base", "the untuned model"), ("solver", "their own solver alone")):
        if gap := minus.get(name):
            points = f"{abs(gap.difference) * 100:.0f} points {'above' if gap.difference > 0 else 'below'}"
            if not gap.difference:
                said.append(f"They score the same as {what}.")
            elif gap.p_value < 0.05:
                said.append(f"They are {points} {what}.")
            else:
                said.append(f"They are {points} {what}, which these cases are too few to tell from chance.")
    return " ".join(said)


def _caveats(exam: Exam, graded: int) -> list[str]:
    caveats = ["The teacher's debates were imported, so its tokens and cost are not measured."] * exam.recorded
    if 0 < graded < len(exam.cases):
        caveats.append(f"{len(exam.cases) - graded} cases have a prose reference or none, and are not in the accuracy.")
    return caveats
