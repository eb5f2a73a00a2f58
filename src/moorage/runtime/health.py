"""Named checks behind `/livez`, `/readyz` and `/healthz`, in Kubernetes' format."""

from collections.abc import Callable, Collection
from typing import Literal, get_args

import structlog

Probe = Literal["livez", "readyz", "healthz"]
PROBES: tuple[Probe, ...] = get_args(Probe)

# Returns None when all is well, or else the reason, which only the log shows unless it is public.
Check = Callable[[], str | None]

log = structlog.get_logger()


class Health:
    def __init__(self) -> None:
        self._checks: dict[Probe, dict[str, Check]] = {probe: {} for probe in PROBES}
        self._notes: dict[Probe, dict[str, Check]] = {probe: {} for probe in PROBES}
        self._public: set[str] = set()
        self._failing: set[str] = set()
        self.add("ping", lambda: None, *PROBES)

    def add(self, name: str, check: Check, *probes: Probe, public: bool = False) -> None:
        """Anyone may read the reason of a `public` one."""
        if public:
            self._public.add(name)
        for probe in probes:
            self._checks[probe][name] = check

    def add_note(self, name: str, note: Callable[[], str | None], probe: Probe) -> None:
        """A line of the verbose answer that never fails it. Anyone may read the note's text."""
        self._notes[probe][name] = note

    def answer(
        self, probe: Probe, *, verbose: bool = False, exclude: Collection[str] = ()
    ) -> tuple[int, str]:
        """Run a probe's checks, and return the HTTP status and body."""
        checks = self._checks[probe]
        lines, failed = [], False
        for name, check in checks.items():
            if name in exclude:
                lines.append(f"[+]{name} excluded: ok")
            elif (reason := self._failure(name, check)) is None:
                lines.append(f"[+]{name} ok")
            else:
                lines.append(f"[-]{name} failed: {reason}")
                failed = True
        for name, note in self._notes[probe].items():
            text = note()
            lines.append(f"[+]{name} ok, but {text}" if text else f"[+]{name} ok")
        if unknown := sorted(set(exclude) - set(checks)):
            lines.append(f"warn: no such checks to exclude: {', '.join(map(ascii, unknown))}")
        if not failed and not verbose:
            return 200, "ok"
        lines.append(f"{probe} check {'failed' if failed else 'passed'}\n")
        return 500 if failed else 200, "\n".join(lines)

    def answer_one(self, probe: Probe, name: str) -> tuple[int, str]:
        check = self._checks[probe].get(name)
        if check is None:
            return 404, "no such check\n"
        if (reason := self._failure(name, check)) is None:
            return 200, "ok"
        return 500, f"[-]{name} failed: {reason}\n"

    def _failure(self, name: str, check: Check) -> str | None:
        """What callers are told, if it fails."""
        is_public = name in self._public
        try:
            reason = check()
        except Exception as error:
            reason, is_public = repr(error), False
        if reason is None:
            self._failing.discard(name)
        elif name not in self._failing:
            self._failing.add(name)
            log.info("A health check is failing", check=name, reason=reason)
        return reason if is_public or reason is None else "reason withheld"
