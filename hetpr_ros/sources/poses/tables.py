"""Text files of numbers, as programs, editors and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from copy import copy
from pathlib import Path

from ...errors import HetprError

MOST_BYTES = 500_000_000
POSE_NUMBERS = 7  # a line with as many is a row, however much text it has besides
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_TEXT = re.compile(r"[^-+.,;\seE\d]")
_HASH = r"#(?!N/A|[A-Z/0]+[!?])"  # not the mark of a spreadsheet's error, such as #REF!
_COMMENT = re.compile(rf'[\s",;]*({_HASH}|%|//)+')
_REMARK = re.compile(rf"{_HASH}.*")
_FAILED = re.compile(r"[+-]?(nan|inf)|#.*", re.IGNORECASE)  # stands where a number was meant to


class Table:
    """Rows that are mostly numbers, and the headings above them."""

    def __init__(self, path: Path, text: str | None = None, counted: bool = False) -> None:
        """Read a file, or take its `text`. If `counted`, a lone number above the rows is their count."""
        self.path, self._skipped = path, 0
        self.lines = _lines(read_text(path) if text is None else text)
        self.headings: list[tuple[str, bool]] = []  # their text, and whether they are comments
        self._first = len(self.lines)
        for index, line in enumerate(self.lines):
            if mark := _COMMENT.match(line):
                self.headings.append((line[mark.end() :].partition(" #")[0], True))
            elif counted and _REMARK.sub("", line).strip(' \t",;').isdecimal():
                continue
            elif _mostly_numbers(line):
                self._first = index
                break
            elif words(line):
                self.headings.append((line.partition(" #")[0], False))
        # Where points mark the decimals, commas cannot.
        self._points = any(re.search(r"\d\.\d", line) for _, line in self._body())

    def continued(self, text: str) -> "Table":
        """Return the next part of a file that is too large to hold at once."""
        part = copy(self)
        part.lines, part._first, part._skipped = _lines(text), 0, self._skipped + len(self.lines)
        return part

    def lines_from(self, line_number: int) -> list[str]:
        return self.lines[line_number - 1 - self._skipped :]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line number and cells. Empty cells keep their places."""
        for number, line in self._body():
            yield number, [self._plain(cell) for cell in cells(line, self._points)]

    def numbers(self, line_number: int, texts: list[str]) -> list[str]:
        """Return cells, having checked that each is a number."""
        for text in texts:
            if not _NUMBER.fullmatch(text):
                raise self.fault(line_number, f"has {text[:30]!r} where a number belongs")
        return texts

    def packed(self, line_number: int, text: str) -> list[str]:
        """Return the numbers in a line, or in part of one, whatever separates them."""
        return self.numbers(line_number, words(" ".join(map(self._plain, cells(text, self._points)))))

    def packed_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the numbers of each row. All rows must have equally many."""
        width = 0
        for number, line in self._body():
            texts = self.packed(number, line)
            width = width or len(texts)
            if len(texts) != width:
                raise self.fault(number, f"has {len(texts)} numbers, and the first row {width}")
            yield number, texts

    def fault(self, line_number: int, problem: str) -> HetprError:
        return HetprError(
            f"{self.path}, line {line_number} {problem}: {self.lines_from(line_number)[0][:80]!r}; "
            "mend it, or put # before it"
        )

    def _body(self) -> Iterator[tuple[int, str]]:
        repeated = {text for text, comment in self.headings if not comment}  # as where files were joined
        for index in range(self._first, len(self.lines)):
            line = self.lines[index]
            if not _COMMENT.match(line) and line.strip(' \t\xa0",;') and line not in repeated:
                yield self._skipped + index + 1, _REMARK.sub("", line)

    def _plain(self, cell: str) -> str:
        if "," in cell and (_THOUSANDS if self._points else _DECIMAL_COMMA).fullmatch(cell):
            return cell.replace(",", "" if self._points else ".")
        return cell


def separator_of(line: str, points: bool = True) -> str:
    """Return a line's strongest separator outside quotes, or, if it has text, the one between numbers."""
    bare = re.sub(r'"[^"]*"', "0", line).strip(" ")
    spaced = not points and re.search(r"\d +[-+]?\d", bare)  # then its commas can only mark decimals
    marks = [*(mark for mark in ";\t," if mark in bare and not (spaced and mark == ",")), " "]
    if len(marks) == 1 or not _TEXT.search(bare):
        return marks[0]

    def merit(mark: str) -> tuple[int, int]:
        parts = [part.strip() for part in bare.split(mark)]
        numbers = sum(bool(_NUMBER.fullmatch(part) or _DECIMAL_COMMA.fullmatch(part)) for part in parts)
        return numbers if numbers > 2 else 0, len(parts) * (mark != " ")

    return max(marks, key=merit)


def cells(line: str, points: bool = True) -> list[str]:
    separator = separator_of(line, points)
    if '"' not in line:
        return line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def words(text: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', text)


def _mostly_numbers(line: str) -> bool:
    """Tell a row from a heading. A row may hold some text, such as the names of frames."""
    parts = [cell for cell in cells(_REMARK.sub("", line)) if cell]
    numeric = sum(
        all(_NUMBER.fullmatch(word) or _FAILED.fullmatch(word) for word in words(cell)) for cell in parts
    )
    return 2 * numeric > len(parts) or numeric >= POSE_NUMBERS


def check_text(path: Path, most_bytes: int, remedy: str) -> None:
    if not path.is_file():
        raise HetprError(f"there is no file {path}; check the path")
    with path.open("rb") as file:
        if b"\0" in file.read(4096):
            raise HetprError(f"{path} is not plain text; save it as text or CSV in UTF-8")
    if path.stat().st_size > most_bytes:
        raise HetprError(f"{path} is larger than {most_bytes // 10**6:,} MB; {remedy}")


def read_text(path: Path) -> str:
    check_text(path, MOST_BYTES, "keep fewer poses per second")
    return path.read_text("utf-8-sig", "replace")


def _lines(text: str) -> list[str]:
    return text.replace("\N{MINUS SIGN}", "-").splitlines()
