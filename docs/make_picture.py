"""Remakes the README's picture from a finished demo. It needs the extra `dev`, and Chromium.

python docs/make_picture.py tbdask-demo
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tbdask.phantom.demo import demo_cohort

report = Path(sys.argv[1]).absolute() / "reports" / f"{demo_cohort(1)[0].scan}.html"
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1020, "height": 900}, device_scale_factor=1.5)
    page.goto(report.as_uri())
    height = page.locator("#viewer").evaluate("viewer => viewer.offsetTop")
    picture = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": 1020, "height": height})
Image.open(io.BytesIO(picture)).save(Path(__file__).with_name("report.webp"), quality=80)
