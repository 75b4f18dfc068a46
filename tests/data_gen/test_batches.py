import pytest
from helpers import start_moot, wait_until
from stub import refusal, role_of


def test_batches_go_stage_by_stage_at_half_the_price(moot, taught, stub):
    taught(6)
    result = moot("generate", "--batch", "--json").json
    assert [role_of(body) for body in stub.requests] == ["solver"] * 6 + ["reviewer"] * 6 + ["arbiter"] * 6
    assert (result["complete"], len(stub.batches), stub.seen, stub.files) == (6, 3, [], {})
    assert result["cost"] == pytest.approx(18 * (300 * 0.15 + 40 * 0.6) / 2e6)
    assert all(t["answer"] == str(int(t["case_id"][1:]) + 5) for t in moot("transcripts", "--json").lines)


@pytest.mark.parametrize("again", [["--batch"], []])
def test_a_restart_picks_up_the_batch_that_was_out(moot, taught, stub, again):
    project, stub.batches_ready = taught(4), False
    process = start_moot("generate", "--batch")
    wait_until(lambda: stub.batches)
    process.kill()
    process.communicate()
    if again:  # As if the kill had come before the batch's id did.
        project.store.put_state(
            "open_batches", [{k: v for k, v in b.items() if k != "id"} for b in project.store.state("open_batches")]
        )
    assert moot("status", "--json").json["open_batches"] == 1
    stub.batches_ready = True
    assert moot("generate", "--json", *again).json["complete"] == 4
    assert len(stub.requests) == 12


def test_an_expired_batch_keeps_what_it_finished(moot, taught, stub):
    taught(4)
    stub.batch_limit = 3
    assert moot("generate", "--batch", "--json").json["complete"] == 4
    assert len(stub.requests) == 12


def test_failed_and_invalid_results_are_sent_again_a_bounded_number_of_times(moot, taught, stub):
    taught(3)
    faults = [refusal(500, "oops"), "not JSON"]
    stub.script = lambda body: (
        "never" if "is 2 +" in body["messages"][1]["content"] else faults.pop() if faults else None
    )
    result = moot("generate", "--batch", "--json").json
    assert (result["complete"], result["failed"], len(stub.requests)) == (2, 1, 6 + 2 + 3)


def test_a_budget_holds_for_batches(moot, taught, stub):
    taught(20, {"model": "own", "prices": {"own": {"input": 0, "output": 1000}}, "budget": 0.21, "max_tokens": 40})
    result = moot("generate", "--batch")
    assert (result.code, "budget" in result.err, len(stub.requests)) == (1, True, 10)
