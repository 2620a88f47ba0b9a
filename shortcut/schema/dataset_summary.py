"""What a report records about the audited dataset."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class DatasetSummary:
    """Counts of the readable images, and the files and rows that were not audited.

    `unchecked` gives, for "all" and for each split that has any, the number of unreadable or
    unmatched images and the total. `has_patient_ids` is false if the IDs may only identify images.
    """

    name: str
    root: str
    images: int
    classes: dict[str, int]
    splits: dict[str, int]
    groups: int | None
    unreadable: tuple[str, ...]
    unreadable_reasons: dict[str, str]
    inferred: tuple[str, ...]
    left_out: dict[str, tuple[str, ...]] = field(default_factory=dict)
    task: str = "classification"
    unchecked: dict[str, tuple[int, int]] = field(default_factory=dict)
    has_too_few_subjects: bool = False
    has_patient_ids: bool = True
