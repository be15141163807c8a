"""Draws the gallery and the README's picture: make pictures."""

import re
from pathlib import Path

import lrplan as lp
from lrplan.cli.app import main
from lrplan.report import figures

DOCS = Path(__file__).parent
ROW = r"^\| `(.+?)` \|.*!\[\]\((images/.+?)\) \|$"

for text, picture in re.findall(ROW, (DOCS / "gallery.md").read_text(encoding="utf-8"), re.M):
    figure, (axes,) = figures.panels(size=(2.2, 1.0))
    figures.draw_rates(axes, {text: lp.parse(text).bind(steps=1000)})
    axes.set(ylabel="", xticks=[], yticks=[])
    figures.save(figure, DOCS / picture)

main(["compare", "--task", "digits", "--plot", str(DOCS / "images" / "demo.png")])
