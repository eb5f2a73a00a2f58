"""Running the command in the test's process, and reading its JSON."""

import asyncio
import json

from typer.testing import CliRunner

from moorage.cli import app


def invoke(*arguments):
    return CliRunner().invoke(app, ["doctor", *map(str, arguments)], catch_exceptions=False)


class Report:
    def __init__(self, result):
        self.exit_status, self.document = result.exit_code, json.loads(result.stdout)
        self.checks = {check["name"]: check for check in self.document["checks"]}
        self.statuses = {name: check["status"] for name, check in self.checks.items()}

    def said(self, check, severity):
        findings = self.checks[check]["findings"]
        return "\n".join(
            f"{each['message']} | {each['fix']}"
            for each in findings
            if each["severity"] == severity
        )


async def diagnose(kubeconfig, *arguments):
    flags = (f"--kubeconfig={kubeconfig}", "--output=json")
    return Report(await asyncio.to_thread(invoke, *flags, *arguments))
