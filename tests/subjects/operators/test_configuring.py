"""A hop under a `spec.config`, which the simulated OLM never applies."""

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import containers
from kubectl_olm.olm.kinds import SUBSCRIPTION
from tests.support.bundles import series
from tests.support.teams import simulated_teams

ENV = [{"name": "MODE", "value": "strict"}]


@pytest.fixture
def team(memory, tmp_path):
    with simulated_teams(memory, tmp_path) as teams:
        made = teams("etcd", *series("etcd", "1.0.0", "1.1.0"))
        made.api.patch(made.ref(SUBSCRIPTION), {"spec": {"config": {"env": ENV}}})
        yield made


def test_a_new_version_that_runs_without_its_config_is_no_success(team):
    template = team.api.get(ref := team.ref(kinds.DEPLOYMENT))["spec"]["template"]
    containers(template["spec"])[0]["env"] = ENV
    team.cluster.api_of("olm").patch(ref, {"spec": {"template": template}})
    assert "OLM has not changed its env" in team.run("upgrade", "--to=head", "--timeout=10s", expect=1).text
    assert team.versions() == {"1.0.0": "Succeeded"}


def test_a_config_that_the_old_version_lacks_too_is_not_waited_for(team):
    team.run("upgrade", "--to=head", "--timeout=10s")
    assert team.versions() == {"1.1.0": "Succeeded"}
