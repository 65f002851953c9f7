"""JSON Lines: one object a line."""

import json
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from meshmart.core.errors import Quoted, SourceError
from meshmart.project.file_format import FileFormat
from meshmart.sources.files.header import HEAD_ROWS
from meshmart.sources.files.headings import column_name
from meshmart.sources.files.limits import check_width
from meshmart.sources.files.reader import Chunk, Reader, Row, chunks_of_rows, problem


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found


_DECODER = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object)


class JsonLinesReader(Reader):
    implies_decimal_point = True

    def __init__(self, path: Path, file: FileFormat, expected: Collection[str]) -> None:
        super().__init__(path, file, expected)
        self._name = lru_cache(4096)(lambda key: column_name(key, expected))
        names: dict[str, None] = {}
        first_problem = None
        # Writers leave out keys whose value is null, so a column can first show on any line.
        for line, record, trouble in self._rows():
            names.update(dict.fromkeys(record))
            check_width(path, len(names))
            if trouble and not first_problem:
                first_problem = Quoted(f"Line {line}: {trouble[:200]}", f"See line {line}.")
            if expected and line >= HEAD_ROWS and all(name in names for name in expected):
                break
        if first_problem and not names:
            raise SourceError(f"{path} is not JSON Lines, which has one object on each line. ", first_problem)
        self.positions = names

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return chunks_of_rows(self._rows(), names)

    def _rows(self) -> Iterator[Row]:
        with self.open_text() as text:
            for number, line in enumerate(self.lines_of(text), 1):
                if line := line.removeprefix("\ufeff").strip():
                    try:
                        yield number, self._record(line), None
                    except (ValueError, RecursionError) as error:
                        yield number, {}, problem(f"not a JSON row ({getattr(error, 'msg', error)})", line)

    def _record(self, line: str) -> dict[str, object]:
        parsed = _DECODER.decode(line)
        if not isinstance(parsed, dict):
            raise ValueError("no object")
        check_width(self.path, len(parsed))
        if "\\u" in line:
            # Half of a surrogate pair is valid JSON, but it is no text.
            json.dumps(parsed, ensure_ascii=False, default=str).encode()
        record = {
            self._name(key): json.dumps(json.loads(line)[key], ensure_ascii=False)
            if isinstance(value, dict | list)
            else value
            for key, value in parsed.items()
        }
        if len(record) < len(parsed):
            raise ValueError("two keys name one column")
        return record
