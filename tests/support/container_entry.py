"""Stands in for the image: moorage with a read-only root and a pod's service account.

Its arguments are the account's folder, the writable folders as JSON, and then moorage's own.
"""

import errno
import json
import os
import sys
from pathlib import Path

from moorage.cli import main
from moorage.kube import kubeconfig


def refuse_writes_outside(folders):
    def check(event, arguments):
        opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (opens_to_write or event == "os.mkdir") and not isinstance(arguments[0], int):
            path = Path(os.fsdecode(arguments[0])).absolute()
            if not any(map(path.is_relative_to, folders)):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    sys.addaudithook(check)


if __name__ == "__main__":
    kubeconfig.SERVICE_ACCOUNT = Path(sys.argv.pop(1))
    refuse_writes_outside(json.loads(sys.argv.pop(1)))
    main()
