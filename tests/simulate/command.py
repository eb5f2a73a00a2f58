"""Running `moorage simulate` in the test's process."""

import json

import typer
from typer.testing import CliRunner

from moorage.cli.simulate import simulate
from moorage.files.writer import dump_yaml_documents

app = typer.Typer()
app.command()(simulate)


def run(objects, *options):
    return CliRunner().invoke(app, options, input=dump_yaml_documents(objects))


def outcome(objects, *options):
    result = run(objects, "-o", "json", *options)
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)
