"""The saved file: a zip of manifest.json and one Parquet file for each table."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
import polars as pl

from whyidle.errors import UserError
from whyidle.recording.checks import checked
from whyidle.recording.limits import (
    BYTES_A_CALL,
    FEW_ROWS,
    MAX_MANIFEST,
    MAX_ROWS,
    MAX_ROWS_A_BYTE,
    MAX_TEXT_A_BYTE,
    SMALL_MANIFEST,
    DamageError,
    check_room,
)
from whyidle.recording.manifest import Manifest
from whyidle.recording.parquet_table import ROWS_A_GROUP, count_rows, read_table
from whyidle.recording.tables import SCHEMAS, Recording
from whyidle.text import as_json

FORMAT = 1
_MAGIC = "whyidle recording"
_OPTIONAL_TABLES = (
    *("python_samples", "wait_targets", "scheduling", "native_samples", "regions"),
    "gpu_counters",
)


class _Label(msgspec.Struct):
    type: str
    format: Annotated[int, msgspec.Meta(ge=1)]


def save(recording: Recording, file: BinaryIO) -> None:
    manifest = {"type": _MAGIC, **msgspec.to_builtins(recording.manifest)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("manifest.json", as_json(manifest), zipfile.ZIP_DEFLATED)
        for name, table in recording.tables.items():
            data = io.BytesIO()
            # In pieces, since a narrowed table would double in size.
            wide = (
                table.lazy().cast(SCHEMAS[name], strict=True) if name == "calls" else table.lazy()
            )
            wide.sink_parquet(
                data, compression_level=1, statistics=False, row_group_size=ROWS_A_GROUP
            )
            archive.writestr(f"{name}.parquet", data.getbuffer())


def load(path: Path, name: Path | None = None) -> Recording:
    """Loads a trusted file in this process; others go through `bounded_reader`. `name` is the path
    to show in errors."""
    name = name or path
    try:
        if path.exists() and not path.is_file():
            raise UserError(f"{name} is not a file")
        with path.open("rb") as file:
            return _read(file, name)
    except OSError as error:
        raise UserError(f"cannot read {name}: {error.strerror or 'it is damaged'}") from None
    except DamageError as error:
        raise UserError(f"{name} is damaged: {error}") from None


def _read(file: BinaryIO, path: Path) -> Recording:
    foreign = UserError(f"{path} is not a whyidle recording")
    if b"manifest.json" not in file.read(64):
        raise foreign
    size = file.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            text = _manifest_text(archive, size)
            if _MAGIC.encode() not in text[:64]:
                raise foreign
            if (version := msgspec.json.decode(text, type=_Label).format) > FORMAT:
                raise UserError(f"{path} has format {version}, which needs a newer whyidle")
            recording = Recording(msgspec.json.decode(text, type=Manifest), _tables(archive, size))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError):
        raise DamageError("it is cut short or its bytes have changed") from None
    except (KeyError, ValueError, msgspec.MsgspecError) as error:
        raise DamageError(str(error).strip('"')) from None
    return checked(recording)


def _manifest_text(archive: zipfile.ZipFile, size: int) -> bytes:
    member = archive.getinfo("manifest.json")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DamageError("its manifest is packed in an unknown way")
    if member.file_size > min(MAX_MANIFEST, SMALL_MANIFEST + MAX_TEXT_A_BYTE * size):
        raise DamageError("its manifest is too large")
    with archive.open(member) as unpacked:
        return unpacked.read(member.file_size)  # bounded, whatever it would unpack to


def _tables(archive: zipfile.ZipFile, size: int) -> dict[str, pl.DataFrame]:
    tables, rows_left = {}, min(MAX_ROWS, FEW_ROWS + MAX_ROWS_A_BYTE * size)
    for name in SCHEMAS:
        if name in _OPTIONAL_TABLES and f"{name}.parquet" not in archive.namelist():
            continue
        member = archive.getinfo(f"{name}.parquet")
        if member.compress_type != zipfile.ZIP_STORED or member.compress_size > size:
            raise DamageError(f"its {name} table is packed in an unknown way")
        data = archive.read(member)
        try:
            rows = count_rows(data)
            if (rows_left := rows_left - rows) < 0:
                raise DamageError(f"{rows:,} rows are too many for a file of this size")
            row_bytes = BYTES_A_CALL if name == "calls" else 16 * len(SCHEMAS[name])
            check_room(f"{rows:,} rows of {name}", rows * row_bytes)
            tables[name] = read_table(name, data)
        except DamageError as error:
            raise DamageError(f"its {name} table cannot be read: {error}") from None
    return tables
