"""The files that may hold annotations, and how their contents are matched to images."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from shortcut.data.annotations.documents import read_json, translate_parse_errors
from shortcut.data.annotations.geometry import Size
from shortcut.data.directories import find_split_in_path
from shortcut.data.file_index import FileIndex
from shortcut.data.listing import Listing
from shortcut.data.load_log import LoadLog
from shortcut.io.formats import remove_image_suffix
from shortcut.io.images import decode_image

MISSING_IMAGES = "annotations without an image"

# The directories by which the paths of an image and of its annotation file differ.
_ROLE_DIRECTORY = re.compile(
    r"(?:^|(?<=/))(?:(?:jpeg|png)?images?|imgs?|labels?|annotations?|annots?|xmls?|jsons?)/"
)
_MANIFEST_KEY = re.compile(rb'"(?:annotations|categories|classes|labels)"\s*:')
_JSON_LINES = re.compile(rb"\}\r?\n\{")
_MANIFEST_NAME = re.compile(r"annotations?|coco|instances|labels", re.IGNORECASE)


@dataclass
class AnnotationSources:
    """The `listing` of `root`, of which `images` are the samples."""

    root: Path
    images: list[str]
    listing: Listing
    log: LoadLog

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex(self.root, self.images)

    @cached_property
    def images_by_directory(self) -> dict[str, list[str]]:
        """The images at any depth under each directory. The root is ""."""
        images = defaultdict(list)
        for image in self.images:
            directory = image
            while directory:
                directory = directory.rpartition("/")[0]
                images[directory].append(image)
        return dict(images)

    @cached_property
    def json_manifests(self) -> dict[str, dict[str, Any]]:
        """The JSON objects that could describe a whole dataset, by path."""
        sidecars, manifests = set(self.match_sidecars(self.listing.json).values()), {}
        for file in self.listing.json:
            if file in sidecars:
                continue
            with translate_parse_errors(file):
                path = self.root / file
                content = path.read_bytes()
                is_candidate = _MANIFEST_NAME.search(path.name) or _MANIFEST_KEY.search(content)
                if is_candidate and not _JSON_LINES.search(content):
                    manifests[file] = read_json(path)
        return {file: value for file, value in manifests.items() if isinstance(value, dict)}

    def match_sidecars(self, files: Iterable[str]) -> dict[str, str]:
        """Map each image to the one of `files` that is named after it.

        The file is beside the image or in a parallel directory. In a directory that is neither,
        a name must belong to a single image.
        """
        files_by_key = {_get_sidecar_key(file.rpartition(".")[0]): file for file in files}
        if not files_by_key:
            return {}
        keys = {image: _get_sidecar_key(image) for image in self.images}
        matches = {image: files_by_key[key] for image, key in keys.items() if key in files_by_key}
        matched_directories = set(map(posixpath.dirname, matches.values()))
        images_by_name = defaultdict(list)
        for image, key in keys.items():
            images_by_name[_get_split_and_name(key)].append(image)
            if find_split_in_path(posixpath.dirname(key)):
                images_by_name["", posixpath.basename(key)].append(image)
        for key, file in files_by_key.items():
            candidates = images_by_name.get(_get_split_and_name(key), [])
            if len(candidates) == 1 and posixpath.dirname(file) not in matched_directories:
                matches.setdefault(candidates[0], file)
        return matches

    def match_names(self, names: Iterable[str], manifest: str, split: str = "") -> dict[str, str]:
        """Map the image names in the file `manifest` to images, and log those that have none.

        If several images have a name, the nearest to `manifest` in a directory of `split` wins.
        """
        names = list(names)
        directory = posixpath.dirname(manifest)
        while directory not in self.images_by_directory:
            directory = posixpath.dirname(directory)
        if split and find_split_in_path(directory) != split:
            subdirectories = (
                name
                for name in self.images_by_directory
                if name.startswith(directory) and find_split_in_path(name) == split
            )
            directory = min(subdirectories, key=len, default=directory)
        matches = self.index.match_files(names, manifest, directory)
        missing = (name for name in names if name not in matches)
        self.log.add_exclusions(MISSING_IMAGES, missing)
        return matches

    def resolve_image_size(self, image: str, width: Any, height: Any) -> Size:
        """Return the declared size. Some tools declare none or 0; then decode the image."""
        size = round(float(width or 0)), round(float(height or 0))
        return size if min(size) > 0 else decode_image((self.root / image).read_bytes(), 1).size


def _get_sidecar_key(path: str) -> str:
    return _ROLE_DIRECTORY.sub("", remove_image_suffix(path).casefold())


def _get_split_and_name(key: str) -> tuple[str, str]:
    directory, name = posixpath.split(key)
    return find_split_in_path(directory), name
