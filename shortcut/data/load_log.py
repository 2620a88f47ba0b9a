"""Collect the messages and exclusions that describe how a dataset was read."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from shortcut.utils.text import format_examples


@dataclass
class LoadLog:
    """`messages` become `Dataset.inferred`, and `exclusions` become `Dataset.left_out`."""

    messages: list[str] = field(default_factory=list)
    exclusions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    skipped_tables: dict[str, str] = field(default_factory=dict)  # table name to reason
    rows_without_file: pd.DataFrame = field(default_factory=pd.DataFrame)  # with all their columns

    def add_message(self, message: str) -> None:
        self.messages.append(message)

    def add_count(self, description: str, names: Iterable[str]) -> None:
        """Log the number of `names` with examples, unless there are none."""
        if names := list(names):
            self.add_message(f"{description}: {len(names):,} ({format_examples(names)})")

    def add_exclusions(self, reason: str, names: Iterable[str]) -> None:
        """Record files or rows that are not part of the dataset."""
        if names := tuple(names):
            self.exclusions[reason] = self.exclusions.get(reason, ()) + names
            self.add_count(f"Left out, {reason}", names)

    def add_skipped_table(self, name: str, reason: str) -> None:
        """Record a discovered table that is not used."""
        self.skipped_tables[name] = reason
        self.add_message(f"Table skipped: {name}, because {reason}")
