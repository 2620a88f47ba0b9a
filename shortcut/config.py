"""Typed settings, from keywords, options or a YAML file."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from shortcut.exceptions import InputError

MAX_CONFIG_BYTES = 2**20


def _wrap_single_value(value: Any) -> Any:
    return (value,) if isinstance(value, str | Path | int) else value


def _validate_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from error
    return pattern


Names = Annotated[tuple[str, ...], BeforeValidator(_wrap_single_value)]
Location = Annotated[Path, AfterValidator(Path.expanduser)]
Pattern = Annotated[
    str,
    BeforeValidator(lambda value: getattr(value, "pattern", value)),
    AfterValidator(_validate_pattern),
]
SplitName = Literal["train", "val", "test"]
TaskName = Literal[
    "classification", "multilabel", "regression", "detection", "segmentation", "unlabelled"
]


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int | float) else value


def _wrap_single_region(value: Any) -> Any:
    """Accept "0,0,1,1" and [0, 0, 1, 1] as well as a list of either."""
    is_flat = isinstance(value, list | tuple) and all(
        not isinstance(item, list | tuple) and "," not in str(item) for item in value
    )
    return [value] if isinstance(value, str) or (is_flat and value) else value


def _validate_region(region: tuple[float, ...]) -> tuple[float, ...]:
    if len(region) != 4 or not (
        0 <= region[0] < region[2] <= 1 and 0 <= region[1] < region[3] <= 1
    ):
        raise ValueError(
            "it must be X0,Y0,X1,Y1 in fractions from 0 to 1, with X0 < X1 and Y0 < Y1"
        )
    return region


CommaSeparated = BeforeValidator(_split_commas)
Region = Annotated[tuple[float, ...], CommaSeparated, AfterValidator(_validate_region)]


class DataOptions(BaseModel):
    """How to read a dataset. Whatever is left out is inferred; see docs/configuration.md."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    table: Annotated[tuple[Location, ...], BeforeValidator(_wrap_single_value)] = ()
    join: Names = ()
    path: str | None = None
    path_pattern: Pattern | None = None
    exclude: Names = ()
    task: TaskName | None = None
    label: Names = ()
    label_values: dict[str, str] = {}
    multilabel: bool | None = None
    uncertain: Literal["negative", "positive", "unlabelled"] | None = None
    group: Names = ()
    group_pattern: Pattern | None = None
    split: str | None = None
    split_values: dict[str, Literal[SplitName, "none"]] = {}
    split_lists: dict[SplitName, Location] = {}
    time: Names = ()
    outcome_time: Names = ()
    day_first: bool | None = None
    masks: Location | None = None
    frames_per_file: int = Field(default=8, gt=0)
    ignore_columns: Names = ()


class Settings(DataOptions):
    """Everything that decides an audit's result."""

    mode: Literal["quick", "default", "thorough"] = "default"
    fail_on: Literal["leak", "suspect", "never"] = "leak"
    seed: int = Field(default=0, ge=0, lt=2**32)
    backbone: str = "mobilenetv3_small_100.lamb_in1k"
    weights: Location | None = None
    model: Location | None = None
    arch: str | None = None
    classes: Annotated[tuple[str, ...], CommaSeparated] = ()
    resize: int | None = Field(default=None, gt=0, le=8192)
    center_crop: int | None = Field(default=None, gt=0, le=8192)
    interpolation: Literal["bilinear", "bicubic", "nearest", "lanczos"] | None = None
    mean: Annotated[tuple[float, ...], CommaSeparated] = ()
    std: Annotated[tuple[Annotated[float, Field(gt=0)], ...], CommaSeparated] = ()
    held_out: Names = ()
    threshold: float | None = Field(default=None, gt=0, lt=1)
    positive: str | None = None
    predictions: Location | None = None
    subgroup: Names = ()
    boxes: Location | None = None
    saliency: str = "gradcam"
    # Only `saliency` reads `images`, `method` and `target`, and only `ablate` reads `region`.
    images: Names = ()
    method: str | None = None
    target: str | None = None
    region: Annotated[tuple[Region, ...], BeforeValidator(_wrap_single_region)] = ()
    deploy: Location | None = None
    review: Location | None = None
    cluster: str | None = None
    device: Annotated[str, Field(pattern=r"^(cpu|mps|cuda(:\d+)?)$")] | None = None
    batch_size: int | None = Field(default=None, gt=0, le=4096)
    workers: int | None = Field(default=None, gt=0, le=1024)
    cache_dir: Location | None = None
    overwrite: bool = False
    time_matters: bool = False
    legitimate: dict[str, Annotated[str, Field(min_length=1)]] = {}
    irrelevant: Names = ()


def resolve_settings(config: str | Path | None = None, **options: Any) -> Settings:
    """Return the settings of the YAML file `config`, overridden by each option that is set."""
    overrides = {key: value for key, value in options.items() if value not in (None, [], ())}
    stored = _read_config(Path(config).expanduser()) if config else {}
    # Either keyword replaces both of the file's ways to find patients.
    if overrides.keys() & {"group", "group_pattern"}:
        stored = {key: stored[key] for key in stored.keys() - {"group", "group_pattern"}}
    return _validate_settings(stored | overrides)


def suggest_name(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the name in `known` that is closest to `word`, or ""."""
    by_folded_name = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), by_folded_name)
    matches.sort(key=lambda name: sorted(name) != sorted(word.casefold()))  # swapped letters first
    return f" Did you mean {by_folded_name[matches[0]]!r}?" if matches else ""


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, so that a column called `No` or `007` stays what it is."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"The config {path} is larger than the limit of 1 MB.")
        stored = yaml.load(path.read_bytes(), _TextLoader) or {}
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Use single quotes around backslashes." if "escape" in str(error.problem) else ""
        raise InputError(f"{path}, line {line}: {error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise InputError(f"The config {path} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(stored, dict):
        raise InputError(f"The config {path} must hold lines of the form 'key: value'.")
    values = {
        re.sub(r"[- ]", "_", key.strip().lower()): value
        for key, value in stored.items()
        if value not in ("", "~", "null")
    }
    settings = _validate_settings(values, f" in {path}")
    return {key: _resolve_relative_paths(path, getattr(settings, key)) for key in values}


def _resolve_relative_paths(config: Path, value: Any) -> Any:
    """Resolve each relative path against the config's directory, if it exists there."""
    if isinstance(value, tuple):
        return tuple(_resolve_relative_paths(config, item) for item in value)
    if isinstance(value, dict):
        return {key: _resolve_relative_paths(config, item) for key, item in value.items()}
    if not isinstance(value, Path):
        return value
    relative = Path(str(value).replace("\\", "/"))
    file = re.sub(r"(?<=\.py):\w+$", "", str(relative))  # `model` may be file.py:function
    return config.absolute().parent / relative if (config.parent / file).exists() else relative


def _validate_settings(values: dict[str, Any], origin: str = "") -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        detail = error.errors()[0]
    key = str(detail["loc"][0])
    if detail["type"] == "extra_forbidden":
        known = Settings.model_fields
        hint = suggest_name(key, known) or f" The settings are: {', '.join(known)}."
        raise InputError(f"Unknown setting {key!r}{origin}.{hint}")
    if key == "legitimate":
        raise InputError(f"'legitimate'{origin} needs a reason for each cue, as 'cue: reason'.")
    reason = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    value = detail["input"]
    shown = repr(value) if isinstance(value, str | int | float) else f"a {type(value).__name__}"
    choices = re.findall(r"'(\w+)'", detail.get("ctx", {}).get("expected", ""))
    raise InputError(
        f"The setting {key!r}{origin} cannot be {shown}: {reason}.{suggest_name(shown, choices)}"
    )
