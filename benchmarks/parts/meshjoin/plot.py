"""Draws the sweep as an SVG: speed against budget, both on log scales, with one line a skew."""

import math
from collections.abc import Mapping, Sequence

WIDTH, HEIGHT = 680, 400
LEFT, RIGHT, TOP, BOTTOM = 90, 560, 60, 340
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")


def plot(title: str, percents: Sequence[float], speeds: Mapping[float, Sequence[float]]) -> str:
    powers = [math.log10(speed) for line in speeds.values() for speed in line]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def x(percent: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * math.log(percent / percents[0], percents[-1] / percents[0]), 1)

    def y(speed: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (math.log10(speed) - low) / (high - low), 1)

    parts = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        _text(16, 22, title, "start"),
        _text(16, TOP - 16, "Stream rows a second, without preparing", "start"),
        _text((LEFT + RIGHT) / 2, BOTTOM + 44, "Memory budget, as a share of the master", "middle"),
    ]
    for speed in (10**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{LEFT} {y(speed)}H{RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 8, y(speed) + 4, f"{speed:,}", "end"))
    for percent in percents:
        parts.append(f'<path d="M{x(percent)} {TOP}V{BOTTOM}" stroke="#ddd"/>')
        parts.append(_text(x(percent), BOTTOM + 20, f"{percent:g}%", "middle"))
    for number, (skew, line) in enumerate(sorted(speeds.items(), reverse=True)):
        colour, level = COLOURS[number % len(COLOURS)], TOP + 10 + 22 * number
        points = [(x(percent), y(speed)) for percent, speed in zip(percents, line, strict=True)]
        path = "L".join(f"{across} {down}" for across, down in points)
        parts.append(f'<path d="M{path}M{RIGHT + 16} {level}h20" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{across}" cy="{down}" r="3" fill="{colour}"/>' for across, down in points]
        parts.append(_text(RIGHT + 42, level + 4, f"Zipf {skew:g}", "start"))
    size = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *parts, "</svg>\n"])


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{words}</text>'
