"""Reading a multipart form in memory. Starlette's parser would spool its files to disk."""

import io
from collections.abc import Callable

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from oodgate.errors import OodgateError

MAX_TEXT_FIELDS = 32
SNIFFED_BYTES = 1024


class MultipartForm:
    """Parses chunk by chunk, so that each file is in memory once and the event loop stays free."""

    def __init__(self, content_type: str, check_count: Callable[[int], None]) -> None:
        self.files: list[bytes] = []
        self.text_names: list[str] = []
        self._check_count = check_count
        self._headers, self._data = io.BytesIO(), io.BytesIO()
        self._complete = False
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise _unreadable("its Content-Type names no boundary; let the client set that header")
        try:
            self._parser: MultipartParser | None = MultipartParser(
                boundary,
                {
                    "on_header_field": self._add_header,
                    "on_header_value": self._add_header,
                    "on_header_end": lambda: self._add_header(b"\n", 0, 1),
                    "on_part_data": self._add_data,
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
        except FormParserError as error:
            raise _unreadable("its boundary is too long") from error

    def write(self, chunk: bytes) -> None:
        try:
            if self._parser and not self._complete:
                self._parser.write(chunk)
        except FormParserError as error:
            raise _unreadable("it is not multipart data with the boundary it names") from error

    def close(self) -> None:
        # The parser and its callbacks form a cycle, which would keep the files until a collection.
        self._parser = None

    def check_complete(self) -> None:
        if not self._complete:
            raise _unreadable(
                "it is cut off, or is not multipart data: there is no closing boundary"
            )

    def _add_header(self, data: bytes, start: int, end: int) -> None:
        self._headers.write(data[start:end])

    def _add_data(self, data: bytes, start: int, end: int) -> None:
        self._data.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        lines, data = self._headers.getvalue().split(b"\n"), self._data.getvalue()
        self._headers, self._data = io.BytesIO(), io.BytesIO()
        disposition = (line for line in lines if line.lower().startswith(b"content-disposition"))
        options = parse_options_header(next(disposition, b""))[1]
        # Some clients give a file no name. Unlike text, every image has a zero byte near its start.
        if b"filename" in options or b"filename*" in options or 0 in data[:SNIFFED_BYTES]:
            self.files.append(data)
        else:
            self.text_names.append(options.get(b"name", b"")[:40].decode(errors="replace"))
        self._check_count(len(self.files))
        if len(self.text_names) > MAX_TEXT_FIELDS:
            raise _unreadable(
                f"it has over {MAX_TEXT_FIELDS} text fields; send each image as a file"
            )

    def _end(self) -> None:
        self._complete = True


def _unreadable(cause: str) -> OodgateError:
    return OodgateError(f"cannot read the form: {cause}", status=400)
