"""Writing the answers to a file of cases, as JSON Lines, CSV or Excel."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..debate.cases import Case
from ..debate.errors import MootError
from ..debate.replies import reply_lines
from ..debate.transcripts import Transcript
from ..workspace.files import replacing
from ..workspace.progress import printable

_COLUMNS = "case_id question answer reasoning status confidence escalated abstained error reference debate".split()
_EXCEL_CELL_CHARS = 32_767


def answers_writer(path: Path) -> Callable[[Sequence[Case], Sequence[Transcript]], None]:
    """Checks the file's name now, so that a long run does not end on a mistake in it."""
    write = {".jsonl": _json_lines, ".csv": _csv, ".xlsx": _excel}.get(path.suffix.lower())
    if not write:
        raise MootError(f"{path}: cannot write '{path.suffix}' files; end the name in .jsonl, .csv or .xlsx")

    def write_whole(cases: Sequence[Case], transcripts: Sequence[Transcript]) -> None:
        with replacing(path) as scratch:
            write(scratch, cases, transcripts)

    return write_whole


def _json_lines(path: Path, _: Sequence[Case], transcripts: Sequence[Transcript]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{transcript.model_dump_json()}\n" for transcript in transcripts)


def _table(cases: Sequence[Case], transcripts: Sequence[Transcript]) -> Iterator[list[str]]:
    yield list(_COLUMNS)
    for case, t in zip(cases, transcripts, strict=True):
        said = (f"{turn.role} {field}: {text}" for turn in t.turns for field, text in reply_lines(turn.reply))
        confidence = None if t.confidence is None else f"{t.confidence:.3f}"
        outcome = (t.answer, t.reasoning, t.status, confidence, t.escalated, json.dumps(t.abstained), t.error)
        yield [printable(cell or "") for cell in (case.id, case.question, *outcome, case.answer, "\n".join(said))]


def _csv(path: Path, cases: Sequence[Case], transcripts: Sequence[Transcript]) -> None:
    # Excel needs the byte-order mark to read UTF-8, and an apostrophe not to run text as a formula.
    formula = re.compile(r"\s*[=+@-](?!\d+(\.\d+)?$)|\s*[=@]")
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = _table(cases, transcripts)
        csv.writer(file).writerows([f"'{cell}" if formula.match(cell) else cell for cell in row] for row in rows)


def _excel(path: Path, cases: Sequence[Case], transcripts: Sequence[Transcript]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("answers")
    for row in _table(cases, transcripts):
        cut = " [cut to fit a cell; write .jsonl for the whole text]"
        texts = (text if len(text) <= _EXCEL_CELL_CHARS else text[: _EXCEL_CELL_CHARS - len(cut)] + cut for text in row)
        cells = [WriteOnlyCell(sheet, text) for text in texts]
        for cell in cells:
            cell.data_type = "s"
        sheet.append(cells)
    book.save(path)
