"""What a cluster add-on and its controllers do to objects, as far as reading and comparing them goes.

The lower layers name no add-on. They get this description as an argument: a cluster when it is built, the
engine from the subject, and each function of `manifests` from its caller.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from kubectl_olm.kube.kinds import BUILT_IN, Kind
from kubectl_olm.kube.objects import Obj, map_at


@dataclass(frozen=True, kw_only=True, eq=False)
class Addon:
    kinds: tuple[Kind, ...]  # their URLs are known without discovery
    list_selectors: Mapping[Kind, str]  # label selectors that leave out the copies which nobody reads
    keyed_kinds: tuple[Kind, ...]  # these hold parts of pods or roles, whose lists merge item by item
    managers: tuple[str, ...]  # its controllers' field managers
    added_keys: re.Pattern[str]  # of the labels and annotations that they add
    defaults: Mapping[str, Obj]  # that they fill in, by the name of the field that holds them
    clean_exits: tuple[str, ...]  # containers that exit with code 0 on purpose
    deployment_specs: Callable[[Obj], dict[str, Obj]]  # by name, of the Deployments that an object defines
    canonicalize: Callable[[Obj], None]  # rewrites an object in place, as its controllers would
    is_generated: Callable[[Obj], bool]  # whether they created an object at run time

    @cached_property
    def known_kinds(self) -> Mapping[tuple[str, str], Kind]:
        """Kubernetes' kinds and its own, by apiVersion and kind."""
        return {(kind.api_version, kind.name): kind for kind in (*BUILT_IN, *self.kinds)}

    def pod_specs(self, obj: Obj) -> list[Obj]:
        return [map_at(spec, "template", "spec") for spec in self.deployment_specs(obj).values()]
