"""Draws the gallery, and the pictures of the README and of tuning.md: make pictures."""

import re
import shutil
import tempfile
from pathlib import Path

import demo

import lrplan as lp
from lrplan.report import figures

DOCS = Path(__file__).parent
ROW = r"^\| `(.+?)` \|.*!\[\]\((images/.+?)\) \|$"

for text, picture in re.findall(ROW, (DOCS / "gallery.md").read_text(encoding="utf-8"), re.M):
    figure, (axes,) = figures.panels(size=(2.2, 1.0))
    figures.draw_rates(axes, {text: lp.parse(text).bind(steps=1000)})
    axes.set(ylabel="", xticks=[], yticks=[])
    figures.save(figure, DOCS / picture)

figures.save(lp.tune("prose", checkpoint=False).plot(), DOCS / "images" / "tune.png")
with tempfile.TemporaryDirectory() as folder:
    demo.main(Path(folder))
    shutil.copy(Path(folder, "demo.png"), DOCS / "images")
