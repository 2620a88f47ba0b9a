"""An output directory, whose manifest tells shortcut's files from the user's."""

import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from shortcut.exceptions import InputError
from shortcut.report.contents import REPORT_FILE, read_contents
from shortcut.utils.files import is_same_file, translate_write_errors, write_atomically
from shortcut.utils.hashing import hash_content

MANIFEST_FILE = ".shortcut-outputs.json"
"""Maps the name of each file that shortcut wrote to its digest, or to "" if it is a result."""
REPORT_FILES = (REPORT_FILE, "report.html", "images.csv", "pairs.csv")
MODEL_TABLES = ("predictions", "saliency", "ablations")
MAPS_FILE = "saliency_maps.npz"
MODEL_FILES = (*(f"{name}.csv" for name in MODEL_TABLES), MAPS_FILE)
GALLERY_FILE = "gallery.html"

logger = logging.getLogger("shortcut")


class OutputDirectory:
    """Writes to `path` without overwriting a file that shortcut did not write.

    A result, such as predictions.csv, is read by other commands, so a user's file of that name is
    an error. A document, such as methods.md, may be edited by the user, and is then kept.
    """

    def __init__(self, path: Path, data_root: Path | None = None) -> None:
        self.path = path
        with translate_write_errors(path):
            if data_root and is_same_file(path, data_root):
                raise InputError(f"{path} is the dataset itself. Choose another `output=`.")
            self._manifest = read_manifest(path)
            for name in (*REPORT_FILES, *MODEL_FILES, GALLERY_FILE):
                if name not in self._manifest and (path / name).exists():
                    raise InputError(
                        f"{path / name} is not from an audit of this release or an earlier one. "
                        "Choose another `output=`, or delete that file."
                    )

    def claim_results(self, names: Iterable[str]) -> None:
        """Record `names` before they are written, so that an interrupted run can be repeated."""
        self._manifest |= dict.fromkeys(names, "")
        self._write_manifest()

    def remove_results(self, names: Iterable[str]) -> None:
        """Delete those of `names` that an earlier run wrote."""
        with translate_write_errors(self.path):
            for name in self._manifest.keys() & names:
                (self.path / name).unlink(missing_ok=True)
                del self._manifest[name]
        self._write_manifest()

    def replace_documents(self, documents: Mapping[str, str]) -> set[str]:
        """Write `documents`, delete the earlier ones, and return the names that were written."""
        written = set()
        with translate_write_errors(self.path):
            earlier = {name for name, digest in self._manifest.items() if digest}
            for name in sorted(earlier - documents.keys()):
                if self._is_replaceable(name):
                    (self.path / name).unlink(missing_ok=True)
                del self._manifest[name]
            for name, text in documents.items():
                content = text.encode(errors="backslashreplace")
                if not self._is_replaceable(name, content):
                    logger.warning("Kept your %s. Delete it to get this audit's.", self.path / name)
                    continue
                write_atomically(self.path / name, content)
                self._manifest[name] = hash_content(content)
                written.add(name)
        self._write_manifest()
        return written

    def _is_replaceable(self, name: str, new_content: bytes | None = None) -> bool:
        file = self.path / name
        if not file.is_file():
            return not file.exists() and not file.parent.is_file()
        content = file.read_bytes()
        return content == new_content or hash_content(content) == self._manifest.get(name)

    def _write_manifest(self) -> None:
        write_atomically(self.path / MANIFEST_FILE, json.dumps(self._manifest, indent=1))


def validate_output_directory(path: Path, data_root: Path | None) -> None:
    """Raise InputError if saving results in `path` would replace a user's file."""
    OutputDirectory(path, data_root)


def read_manifest(directory: Path) -> dict[str, str]:
    """Return the content of `MANIFEST_FILE`, without any name that is outside `directory`."""
    path, root = directory / MANIFEST_FILE, directory.resolve()
    if not path.is_file():
        return dict.fromkeys(_infer_results(directory), "")
    try:
        entries = dict(json.loads(path.read_bytes())).items()
        return {
            name: value for name, value in entries if (root / name).resolve().is_relative_to(root)
        }
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged. Delete it.") from error


def _infer_results(directory: Path) -> tuple[str, ...]:
    """Return the files of an audit that is of format 1, or was copied without its manifest."""
    try:
        is_first_format = read_contents(directory).format == 1
    except InputError:
        return ()
    return REPORT_FILES if is_first_format else (*REPORT_FILES, *MODEL_FILES, GALLERY_FILE)
