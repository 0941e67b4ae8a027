"""JPEG, which can be decoded at a reduced scale. A camera's MPO is a JPEG with more behind it."""

import re
from itertools import islice

from PIL.JpegImagePlugin import JpegImageFile

from oodgate.errors import ImageError
from oodgate.images.formats.frame import PillowFrame, Stream
from oodgate.images.formats.signatures import unsupported
from oodgate.images.preprocessing import Size

# Encoders write about ten. Each takes a pass over the whole image, however few its bytes.
MOST_SCANS = 200
SCAN = re.compile(rb"\xff\xda\0(?:\x08\x01|\x0a\x02|\x0c\x03|\x0e\x04)")


class _File(JpegImageFile):
    def _read_dpi_from_exif(self) -> None:
        """Broken EXIF would warn or fail here."""


class JpegFrame(PillowFrame):
    image: JpegImageFile

    def __init__(self, data: bytes) -> None:
        stream = Stream(data)
        try:
            super().__init__(_File(stream))
        except SyntaxError as error:
            if "cannot handle" in str(error):
                raise unsupported("a JPEG of unusual depth or bands") from error
            raise
        # Opening stops after the first scan's header, whose length tells how many bands it has.
        whole_scan = SCAN.match(data, stream.tell() - 8 - 2 * self.image.layers)
        self._has_scans = "progressive" in self.image.info or not whole_scan
        if self._has_scans and any(islice(SCAN.finditer(data), MOST_SCANS, None)):
            raise ImageError(f"the JPEG has over {MOST_SCANS} scans: save it again", status=413)

    def draft(self, least: Size) -> None:
        self.image.draft(None, least)

    def memory(self) -> int:
        """A file of several scans keeps all its coefficients, at whatever scale it is decoded."""
        blocks = [across * down for _, across, down, _ in self.image.layer]
        coefficients = 2 * self.area * sum(blocks) // max(blocks) if self._has_scans else 0
        return coefficients + super().memory()
