import json

from helpers import read_lines, write_lines
from stub import role_of

PROSE = "Rest and drink plenty of fluids until the fever ends."


def judged_by(stub):
    return ("--set", "casts.judge.model=m", "--set", f"casts.judge.base_url={stub.url}", "--set", "judge.cast=judge")


def test_prose_gets_coverage_and_a_judges_win_must_hold_in_both_orders(moot, trained, stub):
    def script(body):
        text = body["messages"][1]["content"]
        if role_of(body) == "checker":
            return json.dumps({"reason": "r", "stated": "yes" if text.endswith("Rest") else "no"})
        teacher_first = f"First answer: {PROSE}" in text
        return json.dumps({"reason": "r", "better": "first" if teacher_first or "safety" not in text else "second"})

    debates = [d for d in read_lines(trained.root / "debates.jsonl") if d["split"] == "test"]
    for debate in debates:
        debate |= {"choices": [], "answer": PROSE, "Must_have": ["Rest", "See a doctor"], "topic": "fever"}
        debate["turns"][-1]["reply"]["answer"] = PROSE
    moot("import", write_lines(trained.root / "debates.jsonl", debates))
    assert moot("eval", "--json", "--no-base").json["systems"]["teacher"]["coverage"] == 0.5
    stub.script = script
    result = moot("eval", "--json", "--no-base", *judged_by(stub), "--set", "judge.dimensions=[safety, balance]").json
    answered = 6 - result["systems"]["student"]["abstained"] - result["systems"]["student"]["failed"]
    assert (result["judged"]["safety"]["losses"], result["judged"]["balance"]["flipped"]) == (6, answered)
    assert (result["systems"]["teacher"]["coverage"], result["systems"]["student"]["accuracy"]) == (0.5, None)


def test_a_judge_is_checked_against_peoples_labels(moot, configure, stub, tmp_path):
    configure()
    labels = [("Drink fluids", "Entailment"), ("See a doctor", "Neutral"), ("Stay in bed", "yes"), ("Run", "no")]
    write_lines(tmp_path / "l.jsonl", [{"Question": "Q?", "answer": PROSE, "claim": c, "label": x} for c, x in labels])
    words = moot("judge", "l.jsonl", "--json").json
    assert (words["agreement"], words["kappa"], words["commonest_label"]) == (0.75, 0.5, 0.5)
    stub.script = lambda _: '{"reason": "r", "stated": "yes"}'
    assert moot("judge", "l.jsonl", "--json", *judged_by(stub)).json["kappa"] == 0
    write_lines(tmp_path / "l.jsonl", [{"question": "Q?", "first": "a", "second": "b", "label": "maybe"}])
    assert "l.jsonl, line 1: the label 'maybe'" in moot("judge", "l.jsonl").err
