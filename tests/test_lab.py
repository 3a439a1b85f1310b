"""A learner's first minutes, in real JupyterLab. `LADDER_SCREENSHOTS=FOLDER` keeps pictures."""

import json
import os
import re
import shutil
from pathlib import Path

from browser import jupyter_server
from browser import page as page
from learners import ladder

from grader import catalog
from grader.collect.statements import BLANK

SCREENSHOTS = os.environ.get("LADDER_SCREENSHOTS")
ADD = """\
@triton.jit
def add_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets {} n
    total = tl.load(x_ptr + offsets, mask=mask) + tl.load(y_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, total, mask=mask)


def add(x, y, out):
    n, block = x.numel(), 1024
    add_kernel[(triton.cdiv(n, block),)](x, y, out, n, BLOCK=block)"""
CONTRAST = """card => {
    const light = colour => {
        const parts = colour.match(/[\\d.]+/g).map(n => ((n / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2] + 0.05;
    };
    const paper = light(getComputedStyle(card.closest('.jp-Notebook')).backgroundColor);
    const texts = [card, ...card.querySelectorAll('b, code, pre, td, th, a')];
    const inks = texts.map(text => light(getComputedStyle(text).color));
    return Math.min(...inks.map(ink => Math.max(ink / paper, paper / ink)));
}"""


class Lab:
    def __init__(self, page):
        self.page = page

    def wait_for(self, notebook):
        self.page.locator(".lm-mod-current", has_text=notebook).first.wait_for()
        self.panel = self.page.locator(".jp-NotebookPanel").last
        self.panel.locator(".jp-Toolbar-kernelName", has_text="Python 3").wait_for()
        self.page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()

    def cell(self, text):
        """Walks down the notebook, since JupyterLab draws only the cells near the window."""
        found = self.panel.locator(".jp-CodeCell").filter(
            has=self.page.locator(".cm-content", has_text=text)
        )
        scroller = self.panel.locator(".jp-WindowedPanel-outer")
        for step in range(100):
            if found.count() and found.first.is_visible():
                break
            scroller.evaluate("(box, top) => box.scrollTo(0, top)", step * 600)
            self.page.wait_for_timeout(100)
        return found.first

    def run(self, text, typed=None, shows=None):
        cell = self.cell(text)
        cell.locator(".cm-content").click()
        if typed:
            self.page.keyboard.press("Control+a")
            self.page.keyboard.insert_text(typed)
        self.page.keyboard.press("Control+Enter")
        if shows:
            return cell.locator(".mathjax_ignore", has_text=shows)
        return cell

    def look(self, name, card=None):
        """In both themes. WCAG's least contrast for bold text is 3."""
        for theme in ("Dark", "Light"):
            for item in ("Settings", "Theme", f"JupyterLab {theme}"):
                labels = self.page.locator(".lm-MenuBar-itemLabel, .lm-Menu-itemLabel")
                labels.get_by_text(item, exact=True).click()
            self.page.locator(f'body[data-jp-theme-name="JupyterLab {theme}"]').wait_for(
                state="attached"
            )
            self.page.locator("#jupyterlab-splash").wait_for(state="detached")
            assert card is None or card.evaluate(CONTRAST) >= 3
            if SCREENSHOTS:
                self.page.screenshot(path=Path(SCREENSHOTS, f"{name}-{theme.lower()}.png"))


def test_from_the_start_page_to_a_roofline(page, tmp_path, monkeypatch):
    ladder("init", tmp_path)
    with jupyter_server(tmp_path) as url:
        lab = Lab(page)
        page.goto(url("lab/tree/notebooks/00_start.ipynb"))
        lab.wait_for("00_start")
        page.get_by_role("button", name="No", exact=True).click()  # to Jupyter's news
        lab.run("import triton")
        lab.cell("def double_kernel").locator(".cm-line", has_text=BLANK).click()
        page.keyboard.press("End")
        page.keyboard.press("Shift+Home")
        page.keyboard.type("tl.store(out_ptr + i, 2 * value)")
        page.keyboard.press("Shift+Enter")
        lab.run("check(double)", shows="✓ passed").wait_for()
        lab.run(re.compile(r"^progress\(\)"), shows="Next: matmul_cost").get_by_text(
            "01 roofline"
        ).click()

        lab.wait_for("01_roofline")
        lab.run("import statistics").locator("img").wait_for()
        lab.run("def add_kernel")
        lab.run("check(add)", shows="still a blank").wait_for()
        lab.run("def add_kernel", ADD.format("<="))
        feedback = lab.run("check(add)", shows="not yet")
        assert "out of bounds" in feedback.inner_text() and "tl.load(x_ptr" in feedback.inner_text()
        feedback.scroll_into_view_if_needed()
        lab.look("feedback", feedback)
        lab.run("def add_kernel", ADD.format("<"))
        lab.run("check(add)", shows="✓ passed").wait_for()
        roofline = lab.run('roofline("add")').locator("img")
        assert roofline.evaluate("async image => (await image.decode(), image.naturalWidth)") > 800
        if SCREENSHOTS:
            roofline.scroll_into_view_if_needed()
            lab.look("roofline")

    monkeypatch.chdir(tmp_path)
    assert json.loads(ladder("progress", "--json"))["points"] == 3


def test_the_capstone_copies_into_a_cell_that_takes_no_typing(page, tmp_path):
    ladder("init", tmp_path)
    shutil.copy(catalog.SOLUTIONS / "02_fusion.ipynb", tmp_path / "notebooks")
    with jupyter_server(tmp_path) as url:
        lab = Lab(page)
        page.goto(url("lab/tree/notebooks/22_capstone.ipynb"))
        lab.wait_for("22_capstone")
        page.get_by_role("button", name="No", exact=True).click()
        lab.run("import torch").locator("img").wait_for()
        cell = "from grader.kit.stand_ins import"
        lab.run(cell, "would be replaced", shows="Copied 2 into this cell").wait_for()
        lab.run(cell, shows="2 of these 8 are your own").wait_for()
