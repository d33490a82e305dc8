"""The name of a group's own parameter. It stands alone, since readers of a summary must not wait for scipy."""


def column_of(name: str, group: str) -> str:
    return f"{name}[{group}]" if group else name
