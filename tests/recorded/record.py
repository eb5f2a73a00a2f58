"""The committed record: a digest of each scenario's text."""

import hashlib
from pathlib import Path

from tests.recorded.recorder import recording

RECORD = Path(__file__).with_name("digests.txt")
SEEDS = 5


def text_of(scenario):
    with recording() as decisions:
        answers = scenario() or []
    return "".join(f"{line}\n" for line in decisions + answers)


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def read():
    return dict(line.split() for line in RECORD.read_text().splitlines())


def write(digests):
    RECORD.write_text("".join(f"{name} {value}\n" for name, value in digests.items()))
