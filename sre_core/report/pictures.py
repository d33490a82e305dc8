"""Figures as images that stand alone, for places that show no page."""

from typing import NamedTuple


class Picture(NamedTuple):
    key: str
    title: str
    caption: str
    uri: str
