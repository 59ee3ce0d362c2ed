"""The one table in a zip archive or in a folder, among whatever else was packed with it.

People zip a file to upload it, and their systems add files of their own. Only what cannot be a
table is passed over, so that the choice is never a guess. An archive states what it unpacks to, and
`zipfile` reads no further than that, so one that is too large is refused before any of it is read.
"""

import re
import zipfile
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import IO

from fastmetrics._files.cells import listed
from fastmetrics._support.limits import check_unpacked

ZIP_MAGIC = b"PK\x03\x04"

_OF_THE_SYSTEM = re.compile(r"(?is)\..*|__MACOSX|Thumbs\.db|desktop\.ini|Icon\r")
_NO_TABLE = re.compile(
    r"(?is)(readme|license|requirements)(\.txt)?|metadata|_SUCCESS"
    r"|.*\.(md|pdf|docx|py|ipynb|r|sh|png|jpg|ya?ml|toml)"
)
# A workbook of Excel, or of LibreOffice, is a zip archive with one of these members.
_OF_WORKBOOKS = ("[Content_Types].xml", "mimetype")
# Other methods are unpacked without regard to the size that is stated.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_BIT = 0x1


def is_clutter(path: str) -> bool:
    """Return whether a path within an archive or a folder is hidden, or was made by the system."""
    return any(_OF_THE_SYSTEM.fullmatch(part) for part in PurePosixPath(path).parts)


def possible_tables(paths: Sequence[str]) -> list[str]:
    """Return those of the files in an archive or a folder that are no clutter, prose or code."""
    kept = [path for path in paths if not is_clutter(path)]
    return [path for path in kept if not _NO_TABLE.fullmatch(PurePosixPath(path).name)]


def not_one_table(owner: str, tables: Sequence[str]) -> str:
    """Return the message for an archive or a folder that holds these `tables`, and not just one."""
    if not tables:
        return f"{owner} holds no table. Put one file of predictions in it."
    return f"{owner} holds {len(tables):,} files: {listed(tables)}. Keep only the one to be scored."


def table_in_zip(path: str, packed: IO[bytes]) -> zipfile.ZipInfo | None:
    """Return the one table of a zip archive, or None for a workbook or NumPy's arrays."""
    size = packed.seek(0, 2)
    with zipfile.ZipFile(packed) as archive:
        members = archive.infolist()
    # Windows PowerShell writes paths with backslashes.
    paths = [member.filename.replace("\\", "/") for member in members]
    names = possible_tables([inner for inner in paths if not inner.endswith("/")])
    if any(name in _OF_WORKBOOKS or name.endswith(".npy") for name in names):
        return None
    if len(names) != 1:
        raise ValueError(not_one_table(path, names))
    table = members[paths.index(names[0])]
    if table.flag_bits & _ENCRYPTED_BIT:
        raise ValueError(f"{path} has a password. Zip the table without one.")
    if table.compress_type not in _BOUNDED_METHODS:
        raise ValueError(f"{path} is packed by an unusual method. Zip the table with Deflate.")
    check_unpacked(path, packed=size, unpacked=table.file_size)
    return table
