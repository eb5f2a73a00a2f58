"""Command lines as Go programs read them, for the drop-in commands."""

import csv
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from moorage.api.booleans import BOOLEANS
from moorage.api.duration import seconds
from moorage.errors import UserError, suggest
from moorage.files.text import printable

Warn = Callable[[str], None]

_HELP_WIDTH = 100


@dataclass(frozen=True)
class Value:
    """A kind of value. `read` raises a `ValueError` that says how to write one."""

    label: str
    read: Callable[[str], Any]
    bare: str | None = None  # what the flag alone means; such a flag never takes the next word
    adds_up: bool = False  # repeating the flag extends its tuple, where otherwise the last wins


def _boolean(text: str) -> bool:
    if text in BOOLEANS:
        return BOOLEANS[text]
    raise ValueError(f'"{text}" is neither true nor false')


def _integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise ValueError(f'"{text}" is not a whole number')
    return int(text)


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f'"{text}" is not a number')


def _duration(text: str) -> str:
    seconds(text)
    return text


def _items(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def _pairs(text: str) -> tuple[tuple[str, str], ...]:
    """As in Go, a value may hold commas if its pair is in double quotes, or is the only one."""
    text = " ".join(text.splitlines())
    items = [text.strip('"')] if text.count("=") == 1 else next(csv.reader([text]), [])
    pairs = [item.partition("=") for item in items if item.strip()]
    for key, equals, value in pairs:
        if not (equals and key.strip()):
            raise ValueError(f'"{key}{equals}{value}" is not a pair; write it like key=value')
    return tuple((key.strip(), value.strip()) for key, _, value in pairs)


TEXT = Value("TEXT", str)
FILE = Value("FILE", str)
BOOLEAN = Value("", _boolean, bare="true")
INTEGER = Value("N", _integer)
NUMBER = Value("NUMBER", _number)
DURATION = Value("DURATION", _duration)
LIST = Value("A,B", _items, adds_up=True)
PAIRS = Value("KEY=VALUE,...", _pairs, adds_up=True)


def one_of(*choices: str) -> Value:
    def read(text: str) -> str:
        if text not in choices:
            raise ValueError(f'"{text}" is not allowed; {suggest(text, choices)}')
        return text

    return Value("|".join(choices), read)


@dataclass(frozen=True)
class Flag:
    name: str
    value: Value
    default: Any
    help: str
    short: str = ""
    ignored: bool = False  # then `help` says why


def ignored(why: str, flags: Mapping[str, Value]) -> list[Flag]:
    """Flags that are accepted with a warning."""
    return [Flag(name, value, None, why, ignored=True) for name, value in flags.items()]


class Flags:
    """A parsed command line."""

    def __init__(self, known: Mapping[str, Flag], given: Mapping[str, Any]) -> None:
        self._known = known
        self._given = given

    def __getitem__(self, name: str) -> Any:
        return self._given.get(name, self._known[name].default)

    def given(self, name: str) -> bool:
        return self._known[name].name in self._given

    def warn_of_ignored(self, warn: Warn) -> None:
        for name in self._given:
            if self._known[name].ignored:
                warn(f"--{name} is ignored: {self._known[name].help}")


class FlagSet:
    """A program's flags, by the headings of its help. `--help` is always among them."""

    def __init__(self, program: str, summary: str, groups: Mapping[str, Iterable[Flag]]) -> None:
        self._program = program
        self._summary = summary
        self._groups = {heading: list(flags) for heading, flags in groups.items()}
        listed = [flag for flags in self._groups.values() for flag in flags]
        listed.append(Flag("help", BOOLEAN, False, "", short="h"))
        self._known = {flag.name: flag for flag in listed}
        self._short = {flag.short: flag for flag in listed if flag.short}

    def __iter__(self) -> Iterator[Flag]:
        return iter(self._known.values())

    def parse(self, arguments: Sequence[str]) -> Flags:
        given: dict[str, Any] = {}
        words = iter(arguments)
        flag = None
        for word in words:
            if word in ("", "--"):
                continue
            if not word.startswith("-"):
                raise UserError(self._stray(flag))
            flag, text = self._split(word)
            if text is None:
                text = flag.value.bare or next(words, None)
            if text is None:
                raise UserError(f"--{flag.name} needs a value: --{flag.name}={flag.value.label}")
            try:
                value = flag.value.read(text)
            except ValueError as error:
                raise UserError(f"--{flag.name}: {printable(str(error))}") from None
            given[flag.name] = given.get(flag.name, ()) + value if flag.value.adds_up else value
        return Flags(self._known, given)

    def help(self) -> str:
        lines = [f"Usage: {self._program} [flags]", "", textwrap.fill(self._summary, _HELP_WIDTH)]
        for heading, flags in self._groups.items():
            if used := [flag for flag in flags if not flag.ignored]:
                lines += ["", f"{heading}:", *map(_describe, used)]
        if unused := [f"--{flag.name}" for flag in self if flag.ignored]:
            lines += ["", "Accepted with a warning, and ignored:", _indented(", ".join(unused), 2)]
        return "\n".join(lines)

    def _split(self, word: str) -> tuple[Flag, str | None]:
        """Go's own flag package lets a long name have a single dash, so that is accepted too."""
        name, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
        flag = self._known.get(name.replace("_", "-")) or self._short.get(name)
        if flag:
            return flag, text if equals else None
        if re.fullmatch(r"-[a-z][0-9]+", word) and word[1] in self._short:
            return self._short[word[1]], word[2:]
        if " " in name:
            raise UserError(f"--{printable(name.split()[0])}: join the flag and its value with =")
        fix = suggest(f"--{name}", (f"--{known}" for known in self._known))
        if not fix.endswith("?"):
            fix = f"see `{self._program} --help`"
        raise UserError(f"--{printable(name)} is not a flag; {fix}")

    def _stray(self, previous: Flag | None) -> str:
        # The word itself is left out, since it could be a credential.
        if previous is None:
            return f"`{self._program}` takes only flags, which start with --; see its --help"
        return (
            f"a stray word follows --{previous.name}; "
            f"write it like --{previous.name}={previous.value.label or 'false'}"
        )


def _describe(flag: Flag) -> str:
    usage = f"{f'-{flag.short}, ' if flag.short else ''}--{flag.name} {flag.value.label}".rstrip()
    default = flag.default
    if isinstance(default, tuple):
        default = ",".join(each if isinstance(each, str) else "=".join(each) for each in default)
    note = f" Default: {'true' if default is True else default}." if default else ""
    return f"  {usage}\n{_indented(flag.help + note, 6)}"


def _indented(text: str, depth: int) -> str:
    margin = " " * depth
    return textwrap.fill(
        text, _HELP_WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False
    )
