"""One thing that RBAC may allow."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Permission:
    group: str
    resource: str
    verb: str
    namespace: str = ""
    name: str = ""


EVERYTHING = Permission("*", "*", "*")
