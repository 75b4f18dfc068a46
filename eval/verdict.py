"""An evaluation in plain words."""

from ..debate.cases import Split
from .results import Difference, Interval, Preference, Score

FEW_CASES = 100
_RIVALS = {"base": "the untuned model", "solver": "their own solver alone", "vote": "that solver's vote"}


def verdict(
    systems: dict[str, Score],
    retention: float | None,
    interval: Interval | None,
    minus: dict[str, Difference],
    judged: dict[str, Preference],
    split: Split,
) -> str:
    student = systems["student"]
    if student.accuracy is None or not student.interval:
        return " ".join(_without_accuracy(student, judged, split))
    said = [f"The students answer {student.accuracy:.0%} of {student.n:,} {split} cases correctly."]
    if student.n < FEW_CASES:
        low, high = student.interval
        said.append(f"With so few cases, the true figure could be anywhere from {low:.0%} to {high:.0%}.")
    if retention is not None and interval:
        said.append(
            f"That is {retention:.0%} of the teacher's accuracy (plausibly {interval[0]:.0%} to {interval[1]:.0%})."
        )
    rivals = _RIVALS | {name: f"version {name.partition('@')[2]}" for name in minus if name.startswith("student@")}
    said += [_compared(minus[name], what) for name, what in rivals.items() if name in minus]
    gaps = [minus[name] for name in ("solver", "vote") if name in minus]
    if any(gap.difference <= 0 for gap in gaps):
        said.append("So the debate has not earned its extra cost here.")
    elif any(gap.p_value >= 0.05 for gap in gaps):
        said.append("So it is not proven that the debate earns its extra cost.")
    if (cascade := systems.get("cascade")) and cascade.accuracy is not None and (cascade.local_share or 0) < 1:
        said.append(
            f"Sending the unsure cases to the teacher gives {cascade.accuracy:.0%}, "
            f"with {cascade.local_share:.0%} of cases answered locally."
        )
    return " ".join(said)


def _compared(gap: Difference, what: str) -> str:
    if not gap.difference:
        return f"They score the same as {what}."
    points = f"{abs(gap.difference) * 100:.1f} points {'above' if gap.difference > 0 else 'below'}"
    doubt = "" if gap.p_value < 0.05 else ", which these cases are too few to tell from chance"
    return f"They are {points} {what}{doubt}."


def _without_accuracy(student: Score, judged: dict[str, Preference], split: Split) -> list[str]:
    if student.agreement is not None:
        return [
            f"The students agree with the teacher on {student.agreement:.0%} of the {split} cases.",
            "No reference answers can be graded, so this is agreement, not accuracy.",
        ]
    said = ["These answers are prose or have no reference, so there is no accuracy."]
    if student.coverage is not None:
        said.append(f"The students make {student.coverage:.0%} of the required statements.")
    for dimension, p in judged.items():
        said.append(
            f"On {dimension}, a model judge prefers them to the teacher in {p.wins} cases, "
            f"the teacher in {p.losses}, and neither in {p.ties}."
        )
    return [*said, "Read the transcripts before you rely on them."]
