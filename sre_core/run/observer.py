"""Who hears of a calibration's stages and progress. An observer changes nothing that is computed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class Observer:
    """This one is silent."""

    def stage(self, name: str, label: str, work: Callable[[], T]) -> T:
        """Do the work of a stage such as `fit`. `label` says which one, as in "round 2", if there are several."""
        return work()

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with the number of items done so far."""
        yield lambda done: None

    def warn(self, code: str, message: str) -> None:
        """A warning that the result will have too, while there is still budget to save."""

    def finished(self, name: str, summary: Mapping[str, Any], images: Mapping[str, str]) -> None:
        """The study's result has been stored; `images` are its figures, as data URIs."""
