"""Telling bad luck from a cluster on which nothing will ever finish."""

from collections.abc import Collection

_PATIENCE = 3


class Attrition:
    """Counts losses in generations: a hundred workers lost together count once, and their replacements again."""

    def __init__(self) -> None:
        self.generations = 0
        self._born: dict[str, int] = {}

    def see(self, alive: Collection[str]) -> None:
        for name in self._born.keys() - alive:
            self.generations = max(self.generations, self._born.pop(name) + 1)
        self._born = {name: self._born.get(name, self.generations) for name in alive}

    def forgive(self) -> None:
        self.generations, self._born = 0, dict.fromkeys(self._born, 0)

    @property
    def hopeless(self) -> bool:
        """Not while one of an earlier generation is left, since it may be in the middle of a long run."""
        return min(self._born.values(), default=self.generations) >= _PATIENCE
