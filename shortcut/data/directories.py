"""Infer splits, classes and patients from directory names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import DIRECTORY_CLASS, DIRECTORY_GROUP, DIRECTORY_SPLIT, FILE
from shortcut.data.directory_names import (
    are_long_ids,
    classify_names,
    extract_owner_id,
    has_restarted_numbering,
)
from shortcut.utils.text import format_examples

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_DECATHLON_SPLITS = {"imagesTr": "train", "imagesVal": "val", "imagesTs": "test"}
# Directories that only hold files: `images_001`, `HAM10000_images_part_2`.
_CONTAINER_NAME = re.compile(
    r"(jpeg|png)?images?|imgs?|photos|pictures|files|data|dataset|patches|dicoms?"
    r"|(.*[_ -])?images?[_ -]?\d+|(.*[_ -])?(part|batch|chunk|shard)[_ -]?\d+.*",
    re.IGNORECASE,
)
_NEVER_CLASS_NAME = re.compile(
    r"(.*[_ -])?(patient|subject|study|series|case)[_ -]?\d+.*", re.IGNORECASE
)
_NO_LABEL_NAMES = frozenset({"no_label", "_unlabeled"})  # exported by CVAT and FiftyOne
_MIN_GROUP_COUNT = 5  # fewer directories are sources or categories, and too few to split by
_MAX_MASKED_CLASS_COUNT = 20  # beside masks, more named directories may be people


def get_parent_directories(paths: pd.Series) -> pd.Series:
    """Return each path's directory; "" for a file in the root."""
    return paths.str.replace(r"/?[^/]*$", "", regex=True)


def parse_split_name(text: str, split_values: Mapping[str, str]) -> str:
    """Return the split that the whole of `text` names, or "". `split_values` takes precedence."""
    return split_values.get(text.strip()) or _SPLIT_NAMES.get(text.strip().casefold(), "")


def find_split_in_name(name: str) -> str:
    """Return the split in a name such as `valid.csv` or `train_val_list.txt`, or ""."""
    splits = {parse_split_name(word, {}) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
    splits.discard("")
    if splits == {"train", "val"}:
        return "train"
    return splits.pop() if len(splits) == 1 else ""


def find_split_in_path(path: str) -> str:
    """Return the split in the innermost part of `path` that names one, such as `val2017`."""
    splits = (_DECATHLON_SPLITS.get(name) or find_split_in_name(name) for name in path.split("/"))
    return next(filter(None, reversed(list(splits))), "")


class DirectoryLayout:
    """The split, class and patient of each image directory, keyed by relative path.

    Parameters
    ----------
    directories : iterable of str
    options : DataOptions
    is_annotated : bool
        Whether masks or objects could be the labels.
    has_tables : bool
        Whether a table could hold the labels and the split.

    Attributes
    ----------
    ambiguity : str
        An error message if two directory levels could hold the classes, or else "".
    group_ambiguity : str
        An error message if the classes could be patients instead, or else "".
    messages : list of str
    """

    def __init__(
        self,
        directories: Iterable[str],
        options: DataOptions,
        is_annotated: bool = False,
        has_tables: bool = False,
    ) -> None:
        parts = {path: path.split("/") if path else [] for path in directories}
        self.ambiguity = self.group_ambiguity = ""
        self.messages: list[str] = []
        self.groups: dict[str, str] = {}
        split_depths = _find_split_depths(parts, options.split_values)
        if not split_depths and (is_annotated or not has_tables):
            split_depths = _find_split_word_depths(parts, is_annotated)
        self.splits = {
            path: parse_split_name(name := parts[path][depth], options.split_values)
            or find_split_in_path(name)
            for path, depth in split_depths.items()
        }
        if (
            is_annotated
            and not options.label
            and (wrappers := _find_parallel_wrappers(parts, split_depths))
        ):
            self.messages.append(
                f"The directories {format_examples(wrappers)} hold the same IDs, so they are not "
                "read as classes. If one is a copy, skip it with `exclude=`"
            )
            parts = {path: [""] * (len(names) - 1) + names[-1:] for path, names in parts.items()}
        group_depths = self._infer_groups(parts, split_depths, options, is_annotated)
        for path, depth in group_depths.items():
            parts[path][depth] = ""
        classes = self._infer_classes_around_splits(parts, split_depths)
        if group_depths and _are_numbered_per_group(classes, self.groups):
            classes, self.ambiguity = {}, ""
        self.classes = {path: "" if n in _NO_LABEL_NAMES else n for path, n in classes.items()}
        if not (self.has_classes or options.task or options.label):  # a wrapper, not a class
            self.classes = {}

    @property
    def has_classes(self) -> bool:
        return len(set(self.classes.values()) - {""}) > 1

    def add_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with the class, split and patient of each file's directory."""
        directories = get_parent_directories(rows[FILE])
        columns = {
            DIRECTORY_CLASS: self.classes,
            DIRECTORY_SPLIT: self.splits,
            DIRECTORY_GROUP: self.groups,
        }
        return rows.assign(
            **{name: directories.map(each).astype(str).fillna("") for name, each in columns.items()}
        )

    def _infer_groups(
        self,
        parts: dict[str, list[str]],
        split_depths: dict[str, int],
        options: DataOptions,
        is_annotated: bool,
    ) -> dict[str, int]:
        """Set `groups` if the outermost level that varies holds patients, and return its depths."""
        depths = _find_outer_level(parts, split_depths)
        names = {path: parts[path][depth] for path, depth in depths.items()}
        splits_by_name: dict[str, set[str]] = {name: set() for name in sorted(names.values())}
        for path in names.keys() & self.splits.keys():
            splits_by_name[names[path]].add(self.splits[path])
        if len(splits_by_name) < 2:
            return {}
        first_path, depth = next(iter(depths.items()))
        level_specs = (f"folder:{depth + 1}", f"folder:{depth - len(parts[first_path])}")
        if set(options.group) & set(level_specs):
            return depths
        kind = classify_names(splits_by_name, is_annotated and not options.masks)
        is_requested = options.task in ("classification", "multilabel") and kind == "ambiguous"
        if set(options.label) & {"folder", *level_specs} or is_requested:
            if not _NEVER_CLASS_NAME.fullmatch(names[first_path]) or "folder" not in options.label:
                return {}
        elif options.task == "segmentation" and len(splits_by_name) >= _MIN_GROUP_COUNT:
            kind = "id"
        elif (
            kind == "class" and is_annotated and not (options.masks or options.task or self.splits)
        ):
            kind = "ambiguous" if len(splits_by_name) > _MAX_MASKED_CLASS_COUNT else kind
        examples = f"The {len(splits_by_name):,} directories {format_examples(splits_by_name)}"
        if kind == "ambiguous":
            self.group_ambiguity = (
                f"{examples} could be classes or patients. Choose with "
                f"`label={level_specs[0]!r}` or `group={level_specs[0]!r}`."
            )
        if kind != "id":
            return {}
        self.groups = {path: extract_owner_id(name) for path, name in names.items()}
        self.messages.append(
            f"{examples} are not read as classes. If they are, give `label={level_specs[0]!r}`"
        )
        if has_restarted_numbering(splits_by_name):
            self.groups = {p: f"{self.splits.get(p, '')}/{id_}" for p, id_ in self.groups.items()}
            self.messages.append(
                "Each split numbers its directories from the start, so equal names are read as "
                f"different patients. If they are the same, give `group={level_specs[0]!r}`"
            )
        return depths

    def _infer_classes_around_splits(
        self, parts: dict[str, list[str]], split_depths: dict[str, int]
    ) -> dict[str, str]:
        if not split_depths:
            return self._infer_classes(parts, {p: range(len(parts[p])) for p in parts})
        # Class directories are below the split directories or, less often, above them.
        below = {path: range(depth + 1, len(parts[path])) for path, depth in split_depths.items()}
        above = {path: range(depth) for path, depth in split_depths.items()}
        classes = self._infer_classes(parts, below) or self._infer_classes(parts, above)
        # Outside the splits, the siblings of a known class directory are classes too.
        class_names = set(classes.values())
        unsplit = {path: path.rpartition("/") for path in parts if path not in split_depths}
        class_parents = {parent for parent, _, name in unsplit.values() if name in class_names}
        return classes | {
            path: name for path, (parent, _, name) in unsplit.items() if parent in class_parents
        }

    def _infer_classes(
        self, parts: dict[str, list[str]], depths: dict[str, range]
    ) -> dict[str, str]:
        """Use the first level whose names vary and are not IDs, like torchvision's ImageFolder."""
        candidates = {
            path: levels
            for path in depths
            if (levels := _list_class_candidates(parts[path], depths[path]))
        }
        while candidates:
            outer_names = {levels[0][0] for levels in candidates.values()}
            nested = {path: levels[1:] for path, levels in candidates.items() if levels[1:]}
            parents = defaultdict(set)
            for path, levels in nested.items():
                parents[levels[0][0]].add(candidates[path][0][0])
            shared_names = [name for name in parents if len(parents[name]) > 1]
            is_crossed = len(parents) > 1 and len(shared_names) > len(parents) / 2
            is_id_level = len(outer_names) > 2 * len(parents) and all(
                re.search(r"\d", name) for name in outer_names
            )
            if nested and (len(outer_names) == 1 or (is_crossed and is_id_level)):
                candidates = nested
                continue
            if is_crossed:
                (_, outer_level), (_, inner_level), *_ = candidates[next(iter(nested))]
                self.ambiguity = (
                    f"The classes could be the directories {format_examples(sorted(outer_names))} "
                    f"or their subdirectories {format_examples(sorted(shared_names))}. Choose "
                    f"with `label='folder:{outer_level}'` or `label='folder:{inner_level}'`."
                )
            return {path: levels[0][0] for path, levels in candidates.items()}
        return {}


def _list_class_candidates(names: list[str], depths: range) -> list[tuple[str, int]]:
    """Return (name, 1-based level) for each path component at `depths` that could be a class."""
    candidates = []
    for depth in depths:
        name = names[depth]
        # An archive extracted into a directory of its own name repeats that name.
        is_repeat = names[depth - 1 : depth] == [name] and (names[depth + 1 :] or name == "test")
        is_container = _CONTAINER_NAME.fullmatch(name) or _NEVER_CLASS_NAME.fullmatch(name)
        if name and not is_repeat and not is_container:
            candidates.append((name, depth + 1))
    return candidates


def _find_split_depths(
    parts: dict[str, list[str]], split_values: Mapping[str, str]
) -> dict[str, int]:
    """Return the index of the first component that names a split, for each path that has one."""
    depths, splits = {}, set()
    for path, names in parts.items():
        for depth, name in enumerate(names):
            if split := parse_split_name(name, split_values):
                depths[path] = depth
                splits.add(split)
                break
    # A leaf directory `train` beside `bus` and `car` is a class.
    has_siblings = any(names for path, names in parts.items() if path not in depths)
    is_leaf = all(depth == len(parts[path]) - 1 for path, depth in depths.items())
    return {} if len(splits) == 1 and has_siblings and is_leaf else depths


def _find_split_word_depths(parts: dict[str, list[str]], is_annotated: bool) -> dict[str, int]:
    """Return the depths of `train2017` and `val2017`, if no class directories are below them."""
    depths = _find_outer_level(parts, {})
    splits = {find_split_in_path(parts[path][depth]) for path, depth in depths.items()}
    is_innermost = all(
        all(map(_CONTAINER_NAME.fullmatch, parts[path][depth + 1 :]))
        for path, depth in depths.items()
    )
    return (
        depths if "" not in splits and splits > {"train"} and (is_annotated or is_innermost) else {}
    )


def _find_outer_level(parts: dict[str, list[str]], split_depths: dict[str, int]) -> dict[str, int]:
    """Return the depth in each path of the outermost name that varies, besides the split."""
    candidates = {
        path: [
            depth
            for depth, name in enumerate(names)
            if name
            and depth != split_depths.get(path)
            and not _CONTAINER_NAME.fullmatch(name)
            and names[depth - 1 : depth] != [name]
        ]
        for path, names in parts.items()
    }
    while candidates := {path: depths for path, depths in candidates.items() if depths}:
        if len({parts[path][depths[0]] for path, depths in candidates.items()}) > 1:
            break
        candidates = {path: depths[1:] for path, depths in candidates.items()}
    return {path: depths[0] for path, depths in candidates.items()}


def _find_parallel_wrappers(parts: dict[str, list[str]], split_depths: dict[str, int]) -> list[str]:
    """Return the parent directories, if there are several and each holds the same patients."""
    names_by_parent = defaultdict(set)
    for path in parts:
        parent, _, name = path.rpartition("/")
        names_by_parent[parent].add(name)
    first, *others = names_by_parent.values()
    is_parallel = others and all(names == first for names in others) and are_long_ids(first)
    return sorted(names_by_parent) if is_parallel and not split_depths else []


def _are_numbered_per_group(classes: dict[str, str], groups: dict[str, str]) -> bool:
    """Return whether the directories inside the patients are visits or series, not classes."""
    groups_by_class = defaultdict(set)
    for path, name in classes.items():
        groups_by_class[name].add(groups.get(path, path))
    unshared = [name for name, owners in groups_by_class.items() if len(owners) == 1]
    numbered_count = sum(bool(re.search(r"\d", name)) for name in unshared)
    return numbered_count > max(len(groups_by_class) / 2, 2)
