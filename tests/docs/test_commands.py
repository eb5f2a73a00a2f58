"""Commands that need a cluster, or never end, can't be run as examples. They must still parse."""

import pytest
import typer

from moorage.cli import app
from moorage.compat import scheduler_plugins
from moorage.compat.gardener import command as gardener
from moorage.compat.katalyst import command as katalyst
from moorage.compat.kube_scheduler import command as kube_scheduler
from moorage.compat.volcano import command as volcano
from tests.docs.pages import PAGES, moorage_commands, name_of

DROP_INS = {
    "kube-scheduler": kube_scheduler.FLAGS,
    "volcano-scheduler": volcano.FLAGS,
    "scheduler-plugins-controller": scheduler_plugins.FLAGS,
    "gardener-scheduler": gardener.FLAGS,
    "katalyst-controller": katalyst.FLAGS,
}


def parse(words):
    if words[0] in DROP_INS:
        DROP_INS[words[0]].parse(words[1:])
        return
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    command.make_parser(typer.Context(command)).parse_args(list(words))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_commands_and_flags_that_are_shown_exist(page):
    for words in moorage_commands(page.read_text()):
        parse(words)


@pytest.mark.parametrize(
    "line", ["nonsense", "config check --nonsense", "kube-scheduler --nonsense"]
)
def test_a_wrong_one_is_found(line):
    [words] = moorage_commands(f"```sh\nmoorage {line} | cat  # a comment\n```")
    with pytest.raises(Exception, match="nonsense"):
        parse(words)
