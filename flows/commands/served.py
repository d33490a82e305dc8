"""The commands that always use Prefect: `sre benchmark` and `sre ui`."""

import signal
import threading
from contextlib import suppress
from typing import Any

from sre_core.errors import InputError
from sre_core.files.places import Place
from sre_flows.commands import display
from sre_flows.commands.display import line
from sre_flows.server import own_server


def benchmark(out: Place, models: str | None, methods: str | None, budgets: str | None, **options: Any) -> None:
    def items(text: str | None) -> list[str] | None:
        return None if text is None else [item.strip() for item in text.split(",") if item.strip()]

    try:
        sizes = [int(item) for item in items(budgets) or ()] or None
    except ValueError:
        raise InputError(f"--budgets must be whole numbers with commas between them, not {budgets!r}.") from None
    with display.interruptible():
        from sre_core.benchmark.charts import medians
        from sre_flows.comparison import benchmark as flow

        results = flow(out, items(models), items(methods), sizes, **options)
    display.answer(medians(results))
    line(f"Results: {out / 'results.parquet'}")
    line(f"Figure:  {out / 'error.png'}")


def ui(port: int) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), own_server(port) as server:
        line(f"Prefect UI: {server.link} (Ctrl-C stops it)")
        threading.Event().wait()
