"""What a run tells its user: a progress bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from tbdask.store.records import Failure


def plain_console(*, stderr: bool = False, quiet: bool = False) -> Console:
    """Prints users' text as it is: no markup, no emoji codes and no folding of long paths."""
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Reporter:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = plain_console(stderr=True, quiet=quiet)

    def say(self, *sentences: str) -> None:
        for sentence in sentences:
            self._console.print(sentence)

    @contextmanager
    def tracking(self, total: int) -> Iterator[Callable[[str, Failure | None], None]]:
        """Gives the function to call as each scan ends."""
        live = self._console.is_terminal
        columns = TextColumn("Scans"), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
        start, count = time.monotonic(), 0

        def ended(scan: str, failure: Failure | None) -> None:
            nonlocal count
            count += 1
            seconds = round((time.monotonic() - start) / count * (total - count))
            estimate = f"about {timedelta(seconds=seconds)} left" if count < total else ""
            bar.update(row, completed=count, description=estimate)
            if failure:
                self.say(f"[{count}/{total}] {scan} failed in {failure.stage}: {failure.message}")
            elif not live:
                self.say(f"[{count}/{total}] {scan} done" + (estimate and f", {estimate}"))

        bar = Progress(*columns, console=self._console, refresh_per_second=2)
        row = bar.add_task("", total=total)
        with bar if live else nullcontext():
            yield ended
