"""Write the same annotated images in each format, without the code under test."""

import json

import numpy as np
from PIL import Image

from tests.data.replicas import encode_image, write_files

WIDTH, HEIGHT = 80, 40
CLASSES = ("cat", "dog")
# Image name to split and objects. An object is a class and (x0, y0, x1, y1) in pixels.
SCENES = {
    "a": ("train", [("cat", (8, 4, 24, 20)), ("dog", (48, 16, 72, 36))]),
    "b": ("train", []),
    "c": ("val", [("dog", (0, 0, 16, 12))]),
    "d": ("test", [("cat", (32, 8, 64, 32))]),
}
LABELS = {"a": "cat|dog", "b": "", "c": "dog", "d": "cat"}
IMAGE = encode_image(np.random.default_rng(0).integers(30, 220, (HEIGHT, WIDTH, 3), dtype=np.uint8))


def draw_index_mask(objects):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for name, (x0, y0, x1, y1) in objects:
        mask[y0:y1, x0:x1] = CLASSES.index(name) + 1
    return mask


def create_polygon(box):
    """Return the box with a fifth vertex on its top edge, so that it counts as an outline."""
    x0, y0, x1, y1 = box
    return [[x0, y0], [(x0 + x1) / 2, y0], [x1, y0], [x1, y1], [x0, y1]]


def write_json(root, path, document):
    return write_files(root, path, content=json.dumps(document))


def get_by_stem(data, column):
    stems = data.images["path"].str.extract(r"([^/]+)\.\w+$")[0]
    return dict(zip(stems, data.images[column], strict=True))


def write_yolo(root, outlined=False):
    for stem, (split, objects) in SCENES.items():
        lines = []
        for name, (x0, y0, x1, y1) in objects:
            box = [[(x0 + x1) / 2, (y0 + y1) / 2], [x1 - x0, y1 - y0]]
            points = np.divide(create_polygon((x0, y0, x1, y1)) if outlined else box, (80, 40))
            lines.append(" ".join(map(str, [CLASSES.index(name), *points.ravel()])))
        write_files(root, f"images/{split}/{stem}.png", content=IMAGE)
        write_files(root, f"labels/{split}/{stem}.txt", content="\n".join(lines))
    config = "train: images/train\nval: images/val\ntest: images/test\nnames: [cat, dog]\n"
    return write_files(root, "data.yaml", content=config)


def create_coco_document(split, outlined=False, use_rle=False):
    images, annotations = [], []
    for stem, (_, objects) in ((k, v) for k, v in SCENES.items() if v[0] == split):
        images.append({"id": len(images), "file_name": f"{stem}.png", "width": 80, "height": 40})
        for name, box in objects:
            record = {"id": len(annotations), "image_id": len(images) - 1, "iscrowd": 0}
            record |= {"category_id": 5 + CLASSES.index(name)}
            record["bbox"] = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
            if use_rle:
                column_major = draw_index_mask([(name, box)]).T.ravel() > 0
                edges = np.flatnonzero(np.diff(np.r_[False, column_major]))
                counts = np.diff(np.r_[0, edges, WIDTH * HEIGHT]).tolist()
                record["segmentation"] = {"size": [HEIGHT, WIDTH], "counts": counts}
            elif outlined:
                record["segmentation"] = [np.ravel(create_polygon(box)).tolist()]
            annotations.append(record)
    categories = [{"id": 5 + index, "name": name} for index, name in enumerate(CLASSES)]
    return {"images": images, "annotations": annotations, "categories": categories}


def write_coco(root, **options):
    for stem, (split, _) in SCENES.items():
        write_files(root, f"{split}2017/{stem}.png", content=IMAGE)
        document = create_coco_document(split, **options)
        write_json(root, f"annotations/instances_{split}2017.json", document)
    return root


def create_voc_document(objects, size=(WIDTH, HEIGHT)):
    template = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    elements = "".join(
        f"<object><name>{name}</name><difficult>1</difficult>"
        f"<bndbox>{template.format(*box)}</bndbox></object>"
        for name, box in objects
    )
    size_element = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation><path>C:/old.jpg</path>{size_element}{elements}</annotation>"


def write_image_sets(root, directory):
    for name in ("train", "val", "test", "trainval"):
        stems = [stem for stem, (split, _) in SCENES.items() if split in name]
        write_files(root, f"ImageSets/{directory}/{name}.txt", content="\n".join(stems))
    return root


def write_voc(root):
    for stem, (_, objects) in SCENES.items():
        write_files(root, f"JPEGImages/{stem}.jpg", content=IMAGE)
        write_files(root, f"Annotations/{stem}.xml", content=create_voc_document(objects))
    return write_image_sets(root, "Main")


def write_cvat(root, shape="box"):
    elements = []
    for stem, (split, objects) in SCENES.items():
        elements.append(
            f'<image name="{stem}.png" subset="{split.title()}" width="80" height="40">'
        )
        for name, (x0, y0, x1, y1) in objects:
            geometry = {
                "box": f'xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"',
                "polygon": 'points="{}"'.format(
                    ";".join(f"{x},{y}" for x, y in create_polygon((x0, y0, x1, y1)))
                ),
                "mask": f'rle="0, {(x1 - x0) * (y1 - y0)}" left="{x0}" top="{y0}" '
                f'width="{x1 - x0}" height="{y1 - y0}"',
            }
            elements.append(f'<{shape} label="{name}" {geometry[shape]}/>')
        elements.append("</image>")
        write_files(root, f"images/{stem}.png", content=IMAGE)
    return write_files(
        root, "annotations.xml", content=f"<annotations>{''.join(elements)}</annotations>"
    )


def write_fiftyone(root):
    labels = {split: {} for split, _ in SCENES.values()}
    for stem, (split, objects) in SCENES.items():
        write_files(root, f"{split}/data/{stem}.png", content=IMAGE)
        labels[split][stem] = [
            {
                "label": CLASSES.index(name),
                "bounding_box": [x0 / 80, y0 / 40, (x1 - x0) / 80, (y1 - y0) / 40],
            }
            for name, (x0, y0, x1, y1) in objects
        ]
        write_json(root, f"{split}/labels.json", {"classes": CLASSES, "labels": labels[split]})
    return root


def write_labelme(root, outlined=False):
    for stem, (split, objects) in SCENES.items():
        shapes = [
            {"label": name, "shape_type": "polygon", "points": create_polygon(box)}
            if outlined
            else {"label": name, "shape_type": "rectangle", "points": [box[2:], box[:2]]}
            for name, box in objects
        ]
        write_files(root, f"{split}/{stem}.png", content=IMAGE)
        document = {"shapes": shapes, "imageWidth": 80, "imageHeight": 40, "imageData": "AAAA"}
        write_json(root, f"{split}/{stem}.json", document)
    return root


def write_index_masks(root):
    for stem, (split, objects) in SCENES.items():
        write_files(root, f"images/{split}/{stem}.png", content=IMAGE)
        mask = encode_image(draw_index_mask(objects))
        write_files(root, f"annotations/{split}/{stem}.png", content=mask)
    return write_json(root, "dataset.json", {"labels": {"background": 0, "cat": 1, "dog": 2}})


def write_color_masks(root):
    colors = np.array([[255, 255, 255], [0, 0, 0], [0, 128, 0]], np.uint8)
    for stem, (split, objects) in SCENES.items():
        write_files(root, f"{split}/{stem}.png", content=IMAGE)
        mask = encode_image(colors[draw_index_mask(objects)])
        write_files(root, f"{split}_labels/{stem}_L.png", content=mask)
    legend = "name,r,g,b\nVoid,255,255,255\ncat,0,0,0\ndog,0,128,0\n"
    return write_files(root, "class_dict.csv", content=legend)


def encode_palette_mask(indices):
    """Index 0 is white and index 1 is black, so that the colors would mislead."""
    image = Image.fromarray(indices)
    image.putpalette([255, 255, 255, 0, 0, 0, 128, 0, 0] + [9] * 759)
    return encode_image(image)


def write_palette_masks(root):
    for stem, (_, objects) in SCENES.items():
        write_files(root, f"JPEGImages/{stem}.jpg", content=IMAGE)
        mask = encode_palette_mask(draw_index_mask(objects))
        write_files(root, f"SegmentationClass/{stem}.png", content=mask)
        write_files(root, f"SegmentationObject/{stem}.png", content=mask)
    legend = "# label:color_rgb:parts:actions\nbackground:1,2,3::\ncat:4,5,6::\ndog:128,0,0::\n"
    return write_image_sets(write_files(root, "labelmap.txt", content=legend), "Segmentation")
