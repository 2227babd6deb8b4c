"""The program inside the krew archive."""

import os

from kubectl_olm.cli.main import main

# A login plugin that we start must load the system's libraries, not the ones bundled with us.
for name in [name for name in os.environ if name.startswith("_PYI_") or name == "LD_LIBRARY_PATH"]:
    del os.environ[name]
if "LD_LIBRARY_PATH_ORIG" in os.environ:
    os.environ["LD_LIBRARY_PATH"] = os.environ.pop("LD_LIBRARY_PATH_ORIG")

main()
