"""A project of imported debates, and the curation app running on it."""

from contextlib import contextmanager

from helpers import CASE, logged, review, ruling, solution, start_moot, write_lines


def some_debates(count, start=0, **fields):
    """The even ones are kept; in the odd ones the solver fails the reference check."""
    kept, fixed = (solution("Heparin"), review("accept"), ruling("keep")), (solution(), review(), ruling())
    cases = (
        CASE.model_copy(update={"id": f"c{n}", "question": f"Which drug for bed {n}?"})
        for n in range(start, start + count)
    )
    return [logged(case, *(fixed if n % 2 else kept)) | fields for n, case in enumerate(cases, start)]


def import_debates(moot, project, debates):
    assert moot("import", write_lines(project.root / "log.jsonl", debates)).code == 0
    return project


@contextmanager
def running_app(*arguments):
    """Gives the process and the first curator's link."""
    process = start_moot("curate", "--no-browser", *arguments)
    try:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield process, line.split()[-1]
    finally:
        process.kill()
        process.communicate()
