"""Pseudonyms for patient IDs."""

from contextlib import suppress
from pathlib import Path

from shortcut.utils.hashing import hash_content, hash_values
from shortcut.utils.identifiers import normalize_id

_BLOCK_BYTES = 2**14


def pseudonymize_id(identifier: str) -> str:
    """Return a digest of `identifier`, which may be a person's name; "" if it is blank.

    Short IDs can be recovered from it by enumeration, so it is for comparisons in memory only.
    """
    normalized = normalize_id(" ".join(identifier.replace("^", " ").split()))
    return f"id-{hash_content(normalized.encode(errors='replace'))[:12]}" if normalized else ""


def create_pseudonym(name: str, file: Path | None) -> str:
    """Return a pseudonym for the patient whose first sample is `name`, stored in `file`.

    It does not depend on the patient's ID. A block of `file` is included so that equal names in
    two datasets give different pseudonyms.
    """
    block = b""
    if file:
        with suppress(OSError), file.open("rb") as stream:
            stream.seek(max(file.stat().st_size - _BLOCK_BYTES, 0) // 2)
            block = stream.read(_BLOCK_BYTES)
    return f"id-{hash_values(name, block)[:16]}"
