"""Our client against the `kubernetes` package's, on a real API server."""

import json

import pytest
from kubernetes import client, config

from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.live import api
from kubectl_olm.kube.live.client import Client
from kubectl_olm.kube.live.kubeconfig import choose
from kubectl_olm.olm.addon import OLM
from tests.support.operators import make, namespace

MAP = kinds.CONFIG_MAP.ref("map", "team")


@pytest.fixture
def ours(cluster):
    connection = Client(choose({"kubeconfig": str(cluster.plane.kubeconfig)}))
    yield api.Api(connection, OLM)
    connection.close()


@pytest.fixture
def theirs(cluster):
    cluster.add(namespace("team"))
    settings = client.Configuration()
    config.load_kube_config(str(cluster.plane.kubeconfig), client_configuration=settings)
    settings.proxy = None
    with client.ApiClient(settings) as connection:
        yield connection
        connection.rest_client.pool_manager.clear()


def plain(connection, model):
    """As the server sent it. The library turns times into objects, and writes them with an offset."""
    return json.loads(json.dumps(connection.sanitize_for_serialization(model)).replace("+00:00", "Z"))


def test_it_reads_what_each_of_our_writes_returned(ours, theirs):
    core = client.CoreV1Api(theirs)

    def stored():
        return plain(theirs, core.read_namespaced_config_map(MAP.name, MAP.namespace))

    def wanted(**data):
        return make(kinds.CONFIG_MAP, MAP.name, MAP.namespace, data=data)

    assert ours.create(wanted(a="ä\n")) == stored() == ours.get(MAP)
    assert ours.replace(stored() | {"data": {"a": "1"}}) == stored()
    assert ours.apply(wanted(b="2")) == stored()
    assert ours.patch(MAP, {"data": {"a": None}}) == stored()
    assert ours.patch(MAP, [{"op": "add", "path": "/data/c", "value": "3"}]) == stored()
    ours.patch(MAP, {"data": {"d": "4"}}, dry_run=True)
    ours.delete(MAP, dry_run=True)
    assert stored()["data"] == {"b": "2", "c": "3"}
    ours.delete(MAP)
    with pytest.raises(client.ApiException, match="404"):
        stored()


def test_a_list_in_pages_has_the_same_items(cluster, ours, theirs, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    cluster.add(*(make(kinds.CONFIG_MAP, f"map-{n}", "team", {"odd": str(n % 2)}) for n in range(11)))
    listed = client.CoreV1Api(theirs).list_namespaced_config_map("team", label_selector="odd=1")
    expected = [each["metadata"] for each in plain(theirs, listed)["items"]]

    assert len(expected) == 5
    for metadata_only in (False, True):
        found = ours.items(kinds.CONFIG_MAP, "team", "odd=1", metadata_only=metadata_only)
        assert [each["metadata"] for each in found] == expected


def test_both_learn_the_same_of_the_server_and_the_user(ours, theirs):
    version = client.VersionApi(theirs).get_code()
    resources = client.AppsV1Api(theirs).get_api_resources().resources
    review = client.AuthenticationV1Api(theirs).create_self_subject_review(client.V1SelfSubjectReview())

    assert ours.kubernetes_version() == (int(version.major), int(version.minor.rstrip("+")))
    assert {(each.name, each.plural, each.namespaced) for each in ours.served("apps/v1")} == {
        (each.kind, each.name, each.namespaced) for each in resources if "/" not in each.name
    }
    assert ours.identity() == review.status.user_info.username


def test_a_refusal_has_the_same_status_and_message(cluster, ours, theirs):
    twice = make(kinds.CONFIG_MAP, MAP.name, MAP.namespace)
    cluster.add(twice)
    with pytest.raises(client.ApiException) as expected:
        client.CoreV1Api(theirs).create_namespaced_config_map(MAP.namespace, twice)
    with pytest.raises(ApiError) as refusal:
        ours.create(twice)

    assert refusal.value.status == expected.value.status == 409
    assert json.loads(expected.value.body)["message"] in refusal.value.message
