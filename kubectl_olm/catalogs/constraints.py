"""Evaluates an olm.constraint property, which names the bundles that would do as a dependency."""

import json
import re
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

from semver import Version

from kubectl_olm.base.text import join
from kubectl_olm.kube.objects import list_at, map_at
from kubectl_olm.olm.properties import BundleProperties, Constraint, Gvk, Need, PackageRange
from kubectl_olm.olm.ranges import is_range

_Predicate = Callable[[BundleProperties], bool]
_TYPES = ("gvk", "package", "all", "any", "not", "cel")  # of several, OLM takes the first


class UnknownConstraintError(Exception):
    """The constraint cannot be evaluated, so it is neither met nor unmet. The message says why."""


@cache
def predicate_of(need: Need) -> _Predicate:
    """Whether one bundle meets it. Both this and the predicate may raise UnknownConstraintError."""
    if isinstance(need, Constraint):
        return cache(_predicate(json.loads(need.text)))
    return lambda bundle: bundle.meets(need)


def _predicate(constraint: object) -> _Predicate:
    fields = map_at(constraint)
    if strange := fields.keys() - {*_TYPES, "failureMessage"}:
        raise UnknownConstraintError(f"it has the unknown field {join(sorted(strange))}")
    kind = next((each for each in _TYPES if isinstance(fields.get(each), dict)), None)
    if kind is None:
        raise UnknownConstraintError(f"it has none of {join(_TYPES)}")
    value = fields[kind]
    if kind == "cel":
        return _cel_predicate(str(value.get("rule") or ""))
    if kind == "gvk":
        return lambda bundle: bundle.meets(Gvk.of(value))
    if kind == "package":
        need = PackageRange(str(value.get("packageName")), str(value.get("versionRange")))
        if not is_range(need.versions):
            raise UnknownConstraintError(f"its versionRange {need.versions} is not valid")
        return lambda bundle: bundle.meets(need)
    # All parts apply to the same bundle. So `not` forbids nothing: any other bundle meets it.
    parts = list(map(_predicate, list_at(value, "constraints")))
    combine = all if kind == "all" else any
    return lambda bundle: combine(part(bundle) for part in parts) != (kind == "not")


def _cel_predicate(rule: str) -> _Predicate:
    cel, environment = _cel()
    try:
        program = environment.compile(rule)
    except (RuntimeError, TypeError) as problem:  # TypeError: it is not valid Unicode
        raise UnknownConstraintError(f"its CEL rule does not compile: {problem}") from problem
    if program.return_type() != cel.Type.BOOL:
        raise UnknownConstraintError("its CEL rule does not give a bool")

    def matches(bundle: BundleProperties) -> bool:
        properties = json.loads(json.dumps(bundle.as_list()), parse_int=float)  # as Go decodes JSON
        try:
            # A CEL error, such as a missing key, is a value here. For OLM too it means no match.
            return program.eval(data={"properties": properties}).value() is True
        except RuntimeError as problem:  # the library's limit on iterations, which OLM does not have
            raise UnknownConstraintError(f"its CEL rule was stopped: {problem}") from problem

    return matches


@cache
def _cel() -> tuple[Any, Any]:
    """The CEL library, and an environment with what OLM declares: `properties` and `semver_compare`.

    The library is optional, since it has no wheel for some platforms, and few catalogs have a CEL rule.
    """
    try:
        from cel_expr_python import cel  # type: ignore[import-untyped]
    except ImportError as problem:
        raise UnknownConstraintError("a CEL rule needs the Python package cel-expr-python") from problem
    types = cel.Type
    overloads = [
        cel.Overload(f"semver_compare_{number}", types.INT, pair, impl=_semver_compare)
        for number, pair in enumerate(product((types.STRING, types.DOUBLE, types.INT), repeat=2))
    ]
    return cel, cel.NewEnv(
        variables={"properties": types.List(types.Map(types.STRING, types.DYN))},
        functions=[cel.FunctionDecl("semver_compare", overloads)],
    )


def _semver_compare(one: object, other: object) -> int:
    return _tolerant_version(one).compare(_tolerant_version(other))


def _tolerant_version(value: object) -> Version:
    """As blang/semver's ParseTolerant: v1.02 is 1.2.0. A ValueError becomes a CEL error."""
    text = value.strip().removeprefix("v") if isinstance(value, str) else str(value).removesuffix(".0")
    parts = [re.sub("^0+(?=[0-9])", "", part) or "0" for part in text.split(".", 2)]
    return Version.parse(".".join([*parts, "0", "0"][:3]))
