"""`replica.py NAME CONFIG TIMEOUT`: `moorage run`, less patient and with its state shown."""

import sys
from pathlib import Path

from aiohttp import web

from moorage import app
from moorage.config.load import load_configuration
from moorage.errors import UserError
from moorage.kube.informer import Informers, Timing
from moorage.runtime import logs, process
from tests.faults.state import digest

# In place of 75 s of silence and up to 30 s of backoff, which no test can wait for.
TIMING = Timing(silence=3.0, first_backoff=0.1, longest_backoff=0.5)


def build(name, configuration, request_seconds):
    manager = app.build_manager(configuration, name)
    manager.client._timeout = request_seconds
    manager.informers = Informers(manager.client, timing=TIMING)
    built = []
    manager.once_connected.append(lambda: built.append(app.add_scheduler(manager, configuration)))

    async def show_state(_):
        return web.json_response(digest(built[0].engine))

    manager.add_route("/state", show_state)
    return manager


if __name__ == "__main__":
    settings = load_configuration(Path(sys.argv[2]))
    logs.configure(settings.logging)
    try:
        process.run(lambda: build(sys.argv[1], settings, float(sys.argv[3])))
    except UserError as error:
        sys.exit(str(error))
