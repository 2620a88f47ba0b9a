"""Create the README's screenshot: the overview section of the demo report.

    python scripts/screenshot.py

It runs the demo itself, so that the committed screenshot contains only synthetic images.
Needs playwright, and Chromium on PATH. The page uses Inter and Charis SIL where installed.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

VIEWPORT_WIDTH = 1152
SHOWN_DIRECTORY = "shortcut-demo"
"""Replaces the temporary directory in the commands. It is the demo's default output."""


def capture_overview(report_path: Path) -> Image.Image:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": VIEWPORT_WIDTH, "height": 900}, device_scale_factor=1.5
        )
        page.goto(report_path.as_uri())
        page.locator(".steps pre").evaluate_all(
            "(commands, [actual, shown]) => commands.forEach("
            "command => command.textContent = command.textContent.replace(actual, shown))",
            [str(report_path.parent), SHOWN_DIRECTORY],
        )
        bottom = page.locator(".overview").evaluate("box => box.getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": VIEWPORT_WIDTH, "height": bottom + 28}
        return Image.open(BytesIO(page.screenshot(clip=clip, full_page=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", default=Path(__file__).parents[1] / "docs/report.png")
    output_path = Path(parser.parse_args().output)

    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([sys.executable, "-m", "shortcut", "demo", "-o", directory], check=True)
        screenshot = capture_overview(next(Path(directory).rglob("report.html")))
    quantized = screenshot.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1000)
    quantized.save(output_path, optimize=True)
    print(f"Wrote {output_path} ({output_path.stat().st_size // 1000} kB)")


if __name__ == "__main__":
    main()
