"""Requests as ready-made bytes, because a full HTTP client would take the servers' cores."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, Self, TypeVar

T = TypeVar("T")

HOST = "127.0.0.1"
ANSWER_SECONDS = 120
BROKEN = 0
LENGTH = re.compile(rb"content-length: (\d+)")


class Answer(NamedTuple):
    status: int  # BROKEN where none came.
    head: bytes  # In lower case.
    body: bytes


def post(
    body: bytes,
    path: str = "/classify",
    content_type: str = "application/octet-stream",
    *,
    length: int | None = None,
) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: {content_type}\r\n"
    return f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body


def get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()


class Client:
    """Keeps its connections alive and never retries, so that it hides no failure."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def send(self, request: bytes) -> Answer:
        writer = None
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                reader, writer = await self._connection()
                writer.write(request)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(LENGTH.findall(head)[0]))
            if b"connection: close" not in head:
                self._idle.append((reader, writer))
                writer = None
            return Answer(int(head[9:12]), head, body)
        except (OSError, EOFError) as error:
            return Answer(BROKEN, b"", repr(error).encode())
        finally:
            if writer:
                writer.close()

    async def abandon(self, request: bytes, after: float) -> None:
        _, writer = await asyncio.open_connection(HOST, self._port)
        writer.write(request)
        await asyncio.sleep(after)
        writer.transport.abort()

    async def _connection(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        while self._idle:
            reader, writer = self._idle.pop()
            if not reader.at_eof():
                return reader, writer
            writer.close()
        return await asyncio.open_connection(HOST, self._port)


async def ask(port: int, request: bytes) -> Answer:
    with Client(port) as client:
        return await client.send(request)


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[None]], callers: int) -> None:
    """Each caller takes the next item as soon as it is done with its last."""
    remaining = iter(items)

    async def caller() -> None:
        for item in remaining:
            await act(item)

    await asyncio.gather(*(caller() for _ in range(callers)))
