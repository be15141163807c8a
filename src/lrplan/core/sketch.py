"""A curve as a small SVG picture, for notebooks."""

from __future__ import annotations

from html import escape

from lrplan.core.errors import shorten
from lrplan.core.preview import Preview

_WIDTH, _HEIGHT, _LEFT, _TOP = 480, 120, 64, 28


def svg(shown: Preview, title: str) -> str:
    curve, stop = shown.schedules[0].curve, shown.stop
    steps = curve.landmarks(stop + 1, _WIDTH)
    rates = [curve.rate(step) for step in steps]
    top, bottom = max(rates), _TOP + _HEIGHT
    points = " ".join(
        f"{_LEFT + _WIDTH * step / stop:.1f},{bottom - _HEIGHT * rate / (top or 1):.1f}"
        for step, rate in zip(steps, rates, strict=True)
    )
    labels = [
        (4, 14, "start", shorten(title, 80, "…")),
        (_LEFT - 6, _TOP + 4, "end", f"{top:.3g}"),
        (_LEFT - 6, bottom + 4, "end", "0"),
        (_LEFT + _WIDTH, bottom + 16, "end", shown.label(stop)),
        (_LEFT, bottom + 16, "start", shown.caveat),
    ]
    texts = "".join(
        f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="#777">{escape(text)}</text>'
        for x, y, anchor, text in labels
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _WIDTH + 8}" '
        f'height="{bottom + 22}" font-family="monospace" font-size="11">{texts}'
        f'<path d="M{_LEFT} {_TOP}V{bottom}h{_WIDTH}" fill="none" stroke="#999"/>'
        f'<polyline points="{points}" fill="none" stroke="#2a78d6" stroke-width="2"/></svg>'
    )
