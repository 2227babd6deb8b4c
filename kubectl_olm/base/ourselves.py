"""How this program starts another copy of itself."""

import sys


def own_command() -> list[str]:
    return [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "kubectl_olm"]
