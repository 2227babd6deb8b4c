"""What a product's controllers add to Kubernetes, as far as reading and comparing objects goes.

The lower layers name no product. One registers here when its package is imported, as a Go type is
added to a scheme.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.snapshot import Read


@dataclass(frozen=True, kw_only=True)
class Extension:
    kinds: tuple[Kind, ...]
    list_selectors: Mapping[Kind, str]  # leave out copies that nobody reads
    keyed_kinds: tuple[Kind, ...]  # hold parts of pods or roles, whose lists merge item by item
    managers: tuple[str, ...]  # its controllers' field managers
    marks: re.Pattern[str]  # the labels and annotations that they add
    defaults: Mapping[str, Obj]  # that they fill in, by the name of the field that holds them
    clean_exits: tuple[str, ...]  # containers that exit with code 0 on purpose
    deployments_in: Callable[[Obj], dict[str, Obj]]  # the specs of the Deployments that an object stands for
    respell: Callable[[Obj], None]  # rewrites an object as they would
    # The namespace whose objects of a kind its API also lists in every other, if that can be told.
    shared_from: Mapping[Kind, Callable[[ClusterReader], str | None]]
    is_derived: Callable[[Obj], bool]  # whether they made an object at run time
    # The lists that are whole in a must-gather, told from the objects that it has of each kind.
    gathered_lists: Callable[[Callable[[Kind], list[Obj]]], Iterable[Read]] = lambda filed: ()


EXTENSIONS: list[Extension] = []


def register(extension: Extension) -> None:
    EXTENSIONS.append(extension)
    kinds.KNOWN.update({(kind.api_version, kind.name): kind for kind in extension.kinds})


def is_derived(obj: Obj) -> bool:
    return any(each.is_derived(obj) for each in EXTENSIONS)


def controller_managers() -> set[str]:
    return {name for each in EXTENSIONS for name in each.managers}
