"""Float32 rows that arrive in any order, and end as one array that need not fit in memory."""

import io
import os
import tempfile
import weakref
from typing import IO

import numpy as np
from numpy.typing import NDArray

from oodgate import cache
from oodgate.errors import OodgateError
from oodgate_detectors.stats.arrays import Ints, blocks

MOST_BYTES_IN_MEMORY = 128 * 2**20
ROWS_A_MOVE = 4096


class MappedRows:
    """A table of rows. They are written to its file, since a full disk would crash a map."""

    def __init__(self, count: int, width: int) -> None:
        self._shape, self._row_bytes = (count, width), 4 * width
        size = count * self._row_bytes
        self._file = io.BytesIO(bytes(size)) if size <= MOST_BYTES_IN_MEMORY else _scratch(size)
        if not isinstance(self._file, io.BytesIO):
            weakref.finalize(self, self._file.close)

    def put(self, places: Ints, rows: NDArray[np.float32]) -> None:
        starts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
        for start, run in zip(starts, np.split(rows, starts[1:]), strict=True):
            self._file.seek(int(places[start]) * self._row_bytes)
            self._file.write(np.ascontiguousarray(run).data)

    def finish(self, kept: Ints) -> NDArray[np.float32]:
        """Return the rows at the ascending places in `kept`, with the gaps between them closed."""
        moved = np.flatnonzero(kept != np.arange(len(kept)))
        for start in range(0, len(moved), ROWS_A_MOVE):
            places = moved[start : start + ROWS_A_MOVE]
            self.put(places, self._view()[kept[places]])
        return self._view()[: len(kept)]

    def _view(self) -> NDArray[np.float32]:
        if isinstance(self._file, io.BytesIO):
            return np.frombuffer(self._file.getbuffer(), np.float32).reshape(self._shape)
        self._file.flush()
        return np.memmap(self._file, np.float32, "r", shape=self._shape)


def take_rows(array: NDArray[np.float32], rows: Ints) -> NDArray[np.float32]:
    """Return `array[rows]`, on disk if that would not fit in memory."""
    taken, places = MappedRows(len(rows), array.shape[1]), np.arange(len(rows))
    for block in blocks(len(rows)) if len(rows) else ():
        taken.put(places[block], array[rows[block]])
    return taken.finish(places)


def _scratch(size: int) -> IO[bytes]:
    """Open a file without a name, which disappears with the process however that ends."""
    # The cache's disk first, because the temporary folder is often in memory.
    for folder in (cache.root(), None):
        file = None
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return file
        except OSError:
            if file:
                file.close()
    raise OodgateError(
        f"there is no room for {size / 2**20:,.0f} MiB of features in {cache.root()} or in the "
        "temporary folder: set OODGATE_CACHE_DIR to a writable folder with room"
    )
