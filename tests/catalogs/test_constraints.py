import json
import sys
from dataclasses import replace

import pytest

from kubectl_olm.catalogs import constraints
from kubectl_olm.catalogs.constraints import UnknownConstraintError
from kubectl_olm.catalogs.file_catalog import FileCatalog
from kubectl_olm.catalogs.graph import BundleIndex
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.properties import BundleProperties, Constraint
from tests.support.bundles import bundle, catalog_text, series
from tests.support.channels import CONSTRAINTS, PROVIDER, cel, compound, has_property
from tests.support.teams import simulated_teams

_DB = BundleProperties.of(PROVIDER["properties"])


def is_met(constraint, *bundles):
    return any(BundleIndex(bundles).providers(Constraint(json.dumps(constraint))))


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_as_olm_decides(tmp_path, name):
    """tests/catalogs/real holds the same table against OLM's resolver."""
    constraint, expected = CONSTRAINTS[name]
    (tmp_path / "catalog.json").write_text(json.dumps(PROVIDER))
    assert is_met(constraint, *FileCatalog.at(tmp_path).all_properties()) == expected


def test_all_parts_apply_to_one_bundle_and_not_forbids_nothing():
    other = BundleProperties(package="other", version="1.0.0")
    db, rest = ({"package": {"packageName": name, "versionRange": ">0.0.0"}} for name in ("db", "other"))
    assert not is_met(compound("all", db, rest), _DB, other)
    assert is_met(compound("not", db), _DB, other)


@pytest.mark.parametrize(
    ("constraint", "why"),
    [
        (True, "has none of"),  # as older snapshots record it
        ({"failureMessage": "x"}, "has none of"),
        ({"rego": {}}, "unknown field rego"),
        ({"package": {"packageName": "db", "versionRange": "^2"}}, "versionRange"),
        (cel("properties.exists("), "does not compile"),
        (cel("nope || true"), "does not compile"),
        (cel("'\ud800' == ''"), "does not compile"),
        (cel("(" * 5000 + "true" + ")" * 5000), "does not compile"),
        (cel("size(properties)"), "does not give a bool"),
        (cel("[0,1,2,3,4,5,6,7,8,9].all(x, " * 9 + "true" + ")" * 9), "was stopped"),
        (compound("any", cel("true"), cel("")), "does not compile"),
        (compound("not", cel("")), "does not compile"),
    ],
    ids=range(12),
)
def test_what_cannot_be_evaluated_is_unknown(constraint, why):
    with pytest.raises(UnknownConstraintError, match=why):
        is_met(constraint, _DB)


def test_only_a_cel_rule_needs_the_library(monkeypatch):
    constraints._cel.cache_clear()
    constraints.predicate_of.cache_clear()
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    assert is_met(CONSTRAINTS["package"][0], _DB)
    with pytest.raises(UnknownConstraintError, match="cel-expr-python"):
        is_met(cel("true"), _DB)


@pytest.mark.parametrize(
    ("test", "to", "code", "words"),
    [
        ('p.value == "gold"', "1.2.0", None, ""),
        (
            'p.value == "lead"',
            "1.1.0",
            "no-upgrade-path",
            "1.2.0 needs a bundle that meets its olm.constraint (ask)",
        ),
        ("p.value ==", "1.2.0", "path-unknown", "the olm.constraint of 1.2.0 is unknown"),
    ],
    ids=["met", "unmet", "unknown"],
)
def test_a_plan_goes_by_constraints_and_so_does_its_snapshot(memory, tmp_path, test, to, code, words):
    *bundles, last = series("etcd", "1.0.0", "1.1.0", "1.2.0")
    constraint = {"type": "olm.constraint", "value": has_property("tier", test) | {"failureMessage": "ask"}}
    offered = [*bundles, replace(last, requires=(constraint,))]
    offered.append(bundle("db", requires=({"type": "tier", "value": "gold"},)))
    with simulated_teams(memory, tmp_path) as teams:
        team, file = teams("etcd", *bundles), str(tmp_path / "snapshot")
        (tmp_path / "etcd.json").write_text(catalog_text(offered, inline=True))
        for source in memory.api.items(CATALOG, "olm"):  # one that cannot be read may have the dependency
            memory.api.delete(Ref.of(source))
        plan = team.run("plan")
        memory.olm("snapshot", "--to", file, *team.flags)
    assert plan.json["to"] == to
    assert {"no-upgrade-path", "path-unknown"} & set(plan.codes("warning")) == {code} - {None}
    assert not code or words in plan.finding(code)["message"]
    assert memory.report("operator", "plan", "etcd", "--snapshot", file).json["hops"] == plan.json["hops"]
