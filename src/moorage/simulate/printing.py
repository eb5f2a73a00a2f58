"""Which reports a terminal gets."""

from collections.abc import Sequence

from rich.segment import Segments
from rich.text import Text

from moorage.files.text import printable
from moorage.simulate.outcome import Outcome
from moorage.simulate.report import report, terminal
from moorage.simulate.shoot_report import shoot_report
from moorage.simulate.whatif.comparison import Run
from moorage.simulate.whatif.text import answers_report, comparison_report


def print_runs(runs: Sequence[Run], seed: int | None, *, complete: bool) -> None:
    """A comparison shows each run's own report only if it is to be `complete`."""
    if len(runs) == 1:
        _print(_report_on(runs[0].outcome, complete))
        return
    for run in runs if complete else ():
        _print(Text.styled(printable(f"== {run.config}"), "bold"))
        _print(_report_on(run.outcome, complete), end="\n\n")
    _print(comparison_report(runs, seed, complete=complete))


def _print(text: Text, end: str = "\n") -> None:
    """As segments, since Rich would lay out a text line by line even when it wraps none."""
    console = terminal()
    console.print(Segments(text.render(console, end)), soft_wrap=True)


def _report_on(outcome: Outcome, complete: bool) -> Text:
    parts = []
    if outcome.nodes or outcome.pods or not outcome.shoots:
        sections = [report(outcome, complete=complete), answers_report(outcome, complete=complete)]
        parts.append(Text("\n\n").join(section for section in sections if section))
    if outcome.shoots:
        parts.append(shoot_report(outcome.shoots, complete=complete))
    return Text("\n").join(parts)
