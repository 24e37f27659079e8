"""Splits a byte stream into lines. aiohttp's own reader fails on a line above 128 KB."""


class LineSplitter:
    """With a `limit`, a longer line is cut there and the rest of it is dropped."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = self.flush() + lines[0]
        self._partial += rest
        if self._limit is None:
            return lines
        del self._partial[self._limit :]
        return [line[: self._limit] for line in lines]

    def flush(self) -> bytes:
        """What came after the last line break."""
        partial = bytes(self._partial)
        self._partial.clear()
        return partial
