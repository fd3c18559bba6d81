"""Reading a file as UTF-8, whatever its compression and encoding. Content decides, never the name."""

from __future__ import annotations

import codecs
import itertools
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from collector.errors import UnreadableError

CHUNK = 1 << 19
MAX_NESTING = 4
_SNIFF = 8192
_MAGIC = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\x00": "xz", b"BZh91AY": "bzip2"}
_BINARY_MAGIC = (b"\x7fELF", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"%PDF", b"\x93NUMPY", b"SQLite f", b"\x89HDF")
_TEXT_BYTES = bytes([7, 8, 9, 10, 11, 12, 13, 27, *range(32, 127), *range(128, 256)])
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class BinaryFileError(UnreadableError):
    """The content is not text, so it can be neither read nor redacted."""


def stream_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK), b"")


def file_chunks(path: Path, size: int | None = None) -> Iterator[bytes]:
    """The file's bytes, up to `size`: a log that is still growing must read the same on every pass."""
    left = size or float("inf")  # files in /proc and /sys claim to be empty
    with open(path, "rb", buffering=0) as file:
        while left > 0 and (chunk := file.read(int(min(CHUNK, left)))):
            left -= len(chunk)
            yield chunk


def peek(chunks: Iterable[bytes], size: int = _SNIFF) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all the chunks still unread."""
    rest, head = iter(chunks), b""
    try:
        while len(head) < size and (chunk := next(rest, None)) is not None:
            head += chunk
    except UnreadableError as error:
        if not head:
            raise
        rest = _failing(error)  # what came before the damage is still worth reading
    return head[:size], itertools.chain([head] if head else [], rest)


def _failing(error: Exception) -> Iterator[bytes]:
    yield from ()
    raise error


def decompressed(chunks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Like `peek`, with every layer of compression removed."""
    for _ in range(MAX_NESTING + 1):
        head, chunks = peek(chunks)
        normal = b"BZh9" + head[4:] if head.startswith(b"BZh") else head
        method = next((name for magic, name in _MAGIC.items() if normal.startswith(magic)), None)
        if method is None:
            return head, chunks
        chunks = inflate(chunks, method)
    raise UnreadableError(f"compressed more than {MAX_NESTING} times over")


def inflate(chunks: Iterable[bytes], method: str) -> Iterator[bytes]:
    """Decompress concatenated frames in bounded memory. Data before a cut or damage comes out before the error."""
    engine, failures = _decompressor(method)
    ready = bytearray()
    # zstandard cannot cap its output, so it gets input in bites that expand to 32 MB at most.
    bite = 1024 if method == "zstd" else 16_384
    problem = ""
    try:
        for chunk in chunks:
            for offset in range(0, len(chunk), bite):
                data, pending = chunk[offset : offset + bite], True
                while pending:
                    if engine.eof:
                        if not (data := data.lstrip(b"\x00")):  # tape and block padding
                            break
                        engine, _ = _decompressor(method)
                    piece = engine.decompress(data) if method == "zstd" else engine.decompress(data, CHUNK)
                    data = engine.unused_data if engine.eof else getattr(engine, "unconsumed_tail", b"")
                    pending = bool(data) or (not engine.eof and method != "zstd" and len(piece) == CHUNK)
                    ready += piece
                    if len(ready) >= CHUNK:
                        yield from (bytes(ready[at : at + 2 * CHUNK]) for at in range(0, len(ready), 2 * CHUNK))
                        ready.clear()
        if not engine.eof:
            problem = f"the {method} data is cut short"
    except failures as error:
        problem = f"the {method} data is damaged ({error})"
    if ready:
        yield bytes(ready)
    if problem:
        raise UnreadableError(problem)


def _decompressor(method: str) -> tuple[Any, tuple[type[Exception], ...]]:
    if method == "gzip":
        return zlib.decompressobj(31), (zlib.error,)
    if method == "zstd":
        import zstandard

        return zstandard.ZstdDecompressor(max_window_size=1 << 27).decompressobj(), (zstandard.ZstdError,)
    if method == "xz":
        import lzma

        return lzma.LZMADecompressor(memlimit=1 << 27), (lzma.LZMAError,)
    import bz2

    return bz2.BZ2Decompressor(), (OSError,)


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def as_text(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A log's text. UTF-16 is converted; UTF-8 and Latin-1 pass as they are. Raises BinaryFileError otherwise."""
    head, rest = decompressed(chunks)
    if head[:1] == b"\x80" and head[1:2] in b"\x02\x03\x04\x05" and len(head) > 2:
        from collector.scan.flight import dump_as_json

        yield from dump_as_json(rest)
    elif encoding := _wide_encoding(head):
        decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
        yield from (decoder.decode(chunk).encode() for chunk in rest)
        yield decoder.decode(b"", final=True).encode()
    else:
        while head and not head.strip(b"\x00"):  # the hole that copytruncate leaves at the start of a log
            head, rest = peek(itertools.chain([next(rest).lstrip(b"\x00")], rest))
        if _is_binary(head):
            raise BinaryFileError("binary file")
        yield next(rest, b"").removeprefix(codecs.BOM_UTF8)
        yield from rest


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    for encoding, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if len(head) > 8 and high.count(0) > 0.9 * len(high) and len(low.translate(None, _TEXT_BYTES)) < len(low) / 20:
            return encoding
    return None


def _is_binary(head: bytes) -> bool:
    if head.startswith(_BINARY_MAGIC) or is_tar(head):
        return True
    # NULs alone prove nothing: a crash leaves runs of them in ordinary logs.
    solid = head.replace(b"\x00", b"")
    return len(solid.translate(None, _TEXT_BYTES)) > len(solid) * 0.04 + 2


def decode_line(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        repaired = raw.decode(errors="ignore")
        # A few broken bytes among real UTF-8 are a cut character; without any, the text is Latin-1.
        return raw.decode("latin-1") if repaired.isascii() else repaired
