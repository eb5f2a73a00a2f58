import io
import json
import logging
import os

import pytest
import structlog

from moorage.runtime import logs
from moorage.runtime.settings import LogSettings


@pytest.fixture
def configure():
    def configure(**settings):
        stream = io.StringIO()
        logs.configure(LogSettings(**settings), stream)
        return stream

    yield configure
    configure()


@pytest.mark.parametrize(
    ("verbosity", "shown"),
    [(0, ["info"]), (2, ["info", "two"]), (4, ["info", "two", "three", "debug"])],
)
def test_verbosity_chooses_the_lines(configure, verbosity, shown):
    stream = configure(format="json", verbosity=verbosity)
    structlog.get_logger().info("info")
    logs.verbose(2, "two")
    logs.verbose(3, "three")
    structlog.get_logger().debug("debug")
    assert [json.loads(line)["msg"] for line in stream.getvalue().splitlines()] == shown
    assert logs.enabled(2) == ("two" in shown)


def test_text_from_users_cannot_forge_a_line(configure):
    stream = configure()
    structlog.get_logger().warning("Refused", pod="a/b", why='no\nERROR "x"', nodes=3)
    [line] = stream.getvalue().splitlines()
    assert line.endswith(r'Z WARNING Refused pod=a/b why="no\nERROR \"x\"" nodes=3')


def test_json_survives_any_value(configure):
    stream = configure(format="json", verbosity=2)
    logs.verbose(2, "Odd", err=OSError("gone"), text="\udc80")
    line = json.loads(stream.getvalue())
    assert line.pop("ts") > 1e12
    assert line == {"level": "info", "msg": "Odd", "v": 2, "err": "gone", "text": r"'\udc80'"}


def test_libraries_log_in_the_same_form_once(configure):
    configure(format="json")
    stream = configure(format="json")
    try:
        raise KeyError("k")
    except KeyError:
        logging.getLogger("aiohttp.server").exception("Failed %d%%", 5)
    line = json.loads(stream.getvalue())
    assert (line["level"], line["msg"], line["logger"]) == ("error", "Failed 5%", "aiohttp.server")
    assert "KeyError" in line["exception"]


def test_a_reader_that_has_gone_interrupts_nothing(configure):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stream:  # closing it fails if the line is still bound for the pipe
        logs.configure(LogSettings(), stream)
        structlog.get_logger().info("Stopping")
        assert os.path.samestat(os.fstat(writer), os.stat(os.devnull))
