from itertools import pairwise

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_olm.engine.actions.apply import APPLY
from kubectl_olm.engine.model import Step
from kubectl_olm.engine.planning.ordering import in_order
from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.changes.actions import OLM_PRUNE
from kubectl_olm.olm.kinds import CSV, OPERATOR_GROUP
from kubectl_olm.sandbox.samples import sample_files
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from tests.support.cluster import CATALOG_OPERATOR, DEFAULT_CATALOG, OLM_OPERATOR, SERVER_CSV
from tests.support.operators import make

NEWCOMER = make(kinds.CONFIG_MAP, "added-by-a-later-release", "olm")
OBJECTS = {Ref.of(obj): obj for objects in (*sample_files("v0.46.0").values(), [NEWCOMER]) for obj in objects}
CHAINS = [
    (
        kinds.NAMESPACE.ref("olm"),
        kinds.SERVICE_ACCOUNT.ref("olm-operator-serviceaccount", "olm"),
        kinds.CLUSTER_ROLE_BINDING.ref("olm-operator-binding-olm"),
        OLM_OPERATOR,
        SERVER_CSV,
    ),
    (
        kinds.CRD.ref(OPERATOR_GROUP.resource),
        OPERATOR_GROUP.ref("olm-operators", "olm"),
        SERVER_CSV,
    ),
    (kinds.CRD.ref(CSV.resource), CATALOG_OPERATOR, DEFAULT_CATALOG),
    tuple(kinds.NETWORK_POLICY.ref(name, "olm") for name in ("olm-operator", "default-deny-all-traffic")),
    (Ref.of(NEWCOMER), OLM_OPERATOR),
]


@pytest.mark.slow
@given(st.lists(st.sampled_from(sorted(OBJECTS)), unique=True, min_size=8), st.booleans())
def test_any_part_of_a_release_keeps_the_graphs_order_and_removal_reverses_it(refs, removing):
    steps = [Step(OLM_PRUNE if removing else APPLY, ref, "") for ref in refs]
    ordered = in_order(OLM_RELEASE, steps, OBJECTS)[0]
    assert ordered == in_order(OLM_RELEASE, steps[::-1], dict(reversed(OBJECTS.items())))[0]
    ids = {step.ref: step.id for step in ordered}
    needs = nx.DiGraph({step.id: step.needs for step in ordered})
    for chain in CHAINS:
        present = [ids[ref] for ref in (reversed(chain) if removing else chain) if ref in ids]
        assert all(nx.has_path(needs, then, first) for first, then in pairwise(present))
