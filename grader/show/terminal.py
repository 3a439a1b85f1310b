"""A card as text."""

import re
import textwrap

from rich.console import Console
from rich.text import Text

from grader.protocol import Picture
from grader.show.cards import LOOKS, Card

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(card: Card) -> str:
    sign, word, _ = LOOKS[card.look]
    body = [f"Smallest failing case: {card.case}"] if card.case else []
    body += [f"{card.line.place}:  {card.line.text}"] if card.line else []
    body.append(card.detail)
    widths = [max(map(len, column)) for column in zip(*card.table, strict=True)]
    body += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in card.table]
    for picture in card.pictures:
        body += [picture.caption, *_picture(picture)]
    body += [card.advice, f"Printed:\n{card.printed.rstrip()}" if card.printed else "", *card.notes]
    lines = [f"{sign} {word}  {card.title}  {card.message}"]
    lines += [textwrap.indent(part, "    ") for part in body if part]
    return _CONTROL.sub("�", "\n".join(lines))


def _picture(picture: Picture) -> list[str]:
    if not picture.labels:
        legend = "   ".join(f"{mark} {meaning}" for mark, meaning in picture.legend.items())
        return [*picture.rows, legend]
    letters = max([1, *(len(text) for texts in picture.labels for text in texts)])
    rows = [
        " ".join(
            text.rjust(letters) + " *"[mark == "x"] for mark, text in zip(row, texts, strict=False)
        ).rstrip()
        for row, texts in zip(picture.rows, picture.labels, strict=False)
    ]
    return [*rows, f"* {picture.legend.get('x', '')}"]


def show(card: Card) -> None:
    sign, word, colour = LOOKS[card.look]
    text = Text(plain(card))
    text.stylize(f"bold {colour}", 0, len(f"{sign} {word}"))
    Console().print(text, soft_wrap=True)
