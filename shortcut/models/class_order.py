"""Match a model's outputs to a dataset's classes, and convert probabilities to logits."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from shortcut.exceptions import InputError

Activation = Literal["softmax", "sigmoid"]

MIN_PROBABILITY = 1e-30
"""Keeps the logit of a probability that was rounded to 0 or 1 finite."""
MAX_LISTED_CLASSES = 12


def resolve_classes(
    classes: Sequence[str] | None, names: Sequence[str] | None, output_count: int
) -> tuple[str, ...]:
    """Return `classes`, or if that is None the model's `names`, or else its output indices."""
    return tuple(map(str, (names or range(max(output_count, 2))) if classes is None else classes))


def match_outputs_to_classes(
    names: Sequence[str] | None, output_count: int, classes: Sequence[str]
) -> list[int]:
    """Return the index of the output for each of `classes`. Without classes, expect one value.

    `names` has the class of each output, by default that of `classes`. For two classes a single
    output counts as two, the second being its own.
    """
    if not classes:
        if output_count != 1:
            raise InputError(f"The model has {output_count} outputs, and regression needs one.")
        return [0]
    names = list(classes) if names is None else [str(name) for name in names]
    spellings = {name.casefold(): name for name in classes}
    names = [name if name in classes else spellings.get(name.casefold(), name) for name in names]
    if output_count == 1 and len(classes) == 2:
        output_count = 2
        if len(names) == 1 and names[0] in classes:
            names = [*(name for name in classes if name not in names), *names]
    if set(names) != set(classes):
        only_model, only_data = sorted(set(names) - set(classes)), sorted(set(classes) - set(names))
        raise InputError(
            f"The model's classes do not match the data's: only the model has {only_model[:5]}, "
            f"only the data {only_data[:5]}. Name the outputs in order with `classes=`, or "
            "correct the label column."
        )
    if not output_count == len(names) == len(classes):
        raise InputError(
            f"The model has {output_count} outputs and the data {len(classes)} classes. "
            "Pass a model that was trained for these classes."
        )
    return [names.index(name) for name in classes]


def list_output_classes(indices: Sequence[int], classes: Sequence[str]) -> list[str]:
    """Return the class of each output: the inverse of `match_outputs_to_classes`."""
    return [classes[index] for index in np.argsort(indices)] if classes else []


def describe_outputs(names: Sequence[str], is_named: bool, activation: Activation | None) -> str:
    """Return a sentence that gives the class of each output and the final activation."""
    if not names:
        return "Output: one value, in the label's units."
    listed = ", ".join(names[:MAX_LISTED_CLASSES]) + ", ..." * (len(names) > MAX_LISTED_CLASSES)
    kind = f"probabilities after a {activation}" if activation else "logits"
    source = "" if is_named else " (assumed sorted; set `classes=` if not)"
    return f"Outputs: {kind}, in the order {listed}{source}."


def infer_activation(outputs: np.ndarray) -> Activation | None:
    """Return the final activation that explains `outputs`, of shape (images, outputs)."""
    if outputs.min() < 0 or outputs.max() > 1:
        return None
    # The tolerance allows for float16, and for scores that were rounded to two decimals.
    sums_to_one = outputs.shape[1] > 1 and np.allclose(outputs.sum(axis=1), 1, atol=0.02)
    return "softmax" if sums_to_one else "sigmoid"


def convert_to_logits(
    outputs: np.ndarray, activation: Activation | None, class_count: int
) -> np.ndarray:
    """Invert `activation`, and give a single output for two classes a column for each."""
    logits = outputs = outputs.astype(np.float64)
    if activation:
        logits = np.log(outputs.clip(MIN_PROBABILITY))
    if activation == "sigmoid":
        logits -= np.log((1 - outputs).clip(MIN_PROBABILITY))
    if logits.shape[1] == 1 and class_count == 2:
        logits = np.hstack([-logits, logits]) / 2
    return logits
