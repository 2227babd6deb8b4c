"""The plugin's own program, for commands that need no cluster."""

import os

from tests.support.cluster import finished, spawn
from tests.support.environment import SCRIPTS


def olm(*words, expect=0, program="kubectl-olm", settings=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return finished(spawn([SCRIPTS / program, *words], environment, **(settings or {})), expect)
