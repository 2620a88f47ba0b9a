"""Write the tables, pages and documents of an output directory."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from shortcut.exceptions import InputError
from shortcut.features.store import FeatureStore
from shortcut.io.tables import read_table, write_table
from shortcut.report.commands import SETTINGS_FILE, create_commands, format_settings_file
from shortcut.report.contents import REPORT_FILE, ReportContents, format_contents
from shortcut.report.directory import (
    GALLERY_FILE,
    MAPS_FILE,
    MODEL_FILES,
    MODEL_TABLES,
    REPORT_FILES,
    OutputDirectory,
    read_manifest,
)
from shortcut.report.figures import name_figures, render_figures
from shortcut.report.gallery import GalleryContent, render_gallery
from shortcut.report.html import PageLinks, render_report
from shortcut.report.methods import METHODS_FILE, render_methods
from shortcut.report.thumbnails import (
    encode_map,
    get_map_name,
    get_thumbnail_name,
    read_thumbnail,
    update_thumbnails,
)
from shortcut.schema.model_outputs import ModelOutputs
from shortcut.utils.executors import start_worker_pool
from shortcut.utils.files import write_atomically


def write_audit(
    path: Path, report: ReportContents, gallery: GalleryContent, store: FeatureStore | None
) -> None:
    """Write every file of an audit. `gallery` holds its tables."""
    directory = OutputDirectory(path, Path(report.dataset.root))
    directory.claim_results(REPORT_FILES)
    write_atomically(path / REPORT_FILE, format_contents(report))
    write_table(path / "images.csv", gallery.images)
    write_table(path / "pairs.csv", gallery.pairs)
    model_files = write_model_outputs(directory, gallery.outputs)
    directory.remove_results(set(MODEL_FILES) - set(model_files))

    figures = name_figures(report)
    documents = render_figures(figures)
    documents[METHODS_FILE] = render_methods(report, gallery.pairs)
    if settings := format_settings_file(report):
        documents[SETTINGS_FILE] = settings
    written = directory.replace_documents(documents)

    commands = create_commands(report, path.absolute())
    write_gallery(directory, gallery, commands, store)
    links = PageLinks(
        files=[*REPORT_FILES, GALLERY_FILE, *model_files, *written],
        commands=commands,
        figures={id(figures[stem]): stem for stem in figures if f"{stem}.svg" in written},
        pair_counts={finding.id: gallery.count_pairs(finding) for finding in report.findings},
        map_count=len(gallery.outputs.saliency),
    )
    write_atomically(path / "report.html", render_report(report, links))


def write_model_outputs(directory: OutputDirectory, outputs: ModelOutputs) -> list[str]:
    """Write the tables that are not empty and the maps, and return the file names."""
    tables = {f"{name}.csv": getattr(outputs, name) for name in MODEL_TABLES}
    names = [name for name, table in tables.items() if len(table)]
    has_maps = len(outputs.saliency) > 0
    directory.claim_results(all_names := names + [MAPS_FILE] * has_maps)
    for name in names:
        write_table(directory.path / name, tables[name])
    if has_maps:
        np.savez(content := BytesIO(), maps=outputs.saliency_maps)
        write_atomically(directory.path / MAPS_FILE, content.getvalue())
    return all_names


def read_model_outputs(path: Path) -> ModelOutputs:
    """Read what `write_model_outputs` wrote. A user's file of the same name is ignored."""
    written = {name for name in read_manifest(path) if (path / name).is_file()}
    if MAPS_FILE not in written:
        written.discard("saliency.csv")
    tables = {
        name: read_table(path / f"{name}.csv") for name in MODEL_TABLES if f"{name}.csv" in written
    }
    if "saliency" not in tables:
        return ModelOutputs(**tables)
    try:
        with np.load(path / MAPS_FILE) as arrays:
            return ModelOutputs(**tables, saliency_maps=arrays["maps"])
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(f"{path / MAPS_FILE} is damaged. Delete it.") from error


def write_gallery(
    directory: OutputDirectory,
    content: GalleryContent,
    commands: dict[str, str],
    store: FeatureStore | None,
) -> None:
    """Write gallery.html and its thumbnails: from `store`, or else from the original files."""
    rows = {digest: row for row, digest in enumerate(store.keys)} if store else {}
    sources: dict[str, Callable[[], bytes | None]] = {
        get_map_name(saliency_map): partial(encode_map, saliency_map)
        for saliency_map in content.outputs.saliency_maps
    }
    for path, digest in content.shown_images[["path", "digest"]].to_numpy():
        sources[get_thumbnail_name(digest)] = (
            partial(store.load_encoded_image, rows[digest])
            if store and digest in rows
            else partial(read_thumbnail, Path(content.root, path), digest)
        )
    directory.claim_results([GALLERY_FILE])
    if store:
        names = update_thumbnails(directory.path, sources, store.workers, store.progress)
    else:
        with start_worker_pool() as workers:
            names = update_thumbnails(directory.path, sources, workers)
    write_atomically(directory.path / GALLERY_FILE, render_gallery(content, names, commands))
