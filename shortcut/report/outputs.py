"""Save the results of `saliency` and `ablate`, in a directory of their own or in an audit's."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from shortcut.features.store import FeatureStore
from shortcut.report.commands import create_commands
from shortcut.report.contents import REPORT_FILE
from shortcut.report.directory import OutputDirectory, validate_output_directory
from shortcut.report.gallery import GalleryContent
from shortcut.report.report import Report, create_gallery_content
from shortcut.report.writing import write_gallery, write_model_outputs
from shortcut.schema.model_outputs import ModelOutputs

__all__ = ["save_model_outputs", "validate_output_directory"]


def save_model_outputs(
    output: Path, store: FeatureStore, outputs: ModelOutputs, model_name: str
) -> None:
    """Write the tables that are not empty and, if there are maps, gallery.html.

    An audit in `output` keeps its flags in the gallery, and its predictions.csv, which must agree
    with its report.json.
    """
    data, directory = store.data, OutputDirectory(output, store.data.root)
    audit = Report.open(output) if (output / REPORT_FILE).exists() else None
    write_model_outputs(
        directory, replace(outputs, predictions=pd.DataFrame()) if audit else outputs
    )
    if outputs.saliency.empty:
        return
    assert data.root is not None
    width, height = store.sizes.T
    images = data.images[["path", "label", "split"]].assign(
        digest=store.keys, width=width, height=height
    )
    content = GalleryContent(
        name=data.root.name, root=str(data.root), task=data.task.name, images=images
    )
    commands = {}
    if audit:
        content, commands = create_gallery_content(audit), create_commands(audit, output.absolute())
        content = replace(content, images=pd.concat([content.images, images]))
        commands.pop("saliency", None)
    content = replace(content, outputs=outputs, model_name=model_name)
    write_gallery(directory, content, commands, store)
