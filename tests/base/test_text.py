import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_olm.base.text import redact
from kubectl_olm.cli.output.console import escaped
from kubectl_olm.cli.output.plans import graph_text
from kubectl_olm.engine.actions.apply import APPLY
from kubectl_olm.engine.model import Operation, Plan, Step
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import kubectl
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE


@pytest.mark.parametrize(
    "text",
    [
        "http://me:hunter2@proxy:3128",
        "http://me:hun/ter2@proxy:3128",
        "me:hunter2@proxy:3128",
        "--db-password=hunter2",
        'password: "hunter2"',
        "password = hunter2",
        'spec.pin: Invalid value: "hunter2": spec.pin in body should match',
        '{"token": "hunter2"}',
        "Authorization: Bearer hunter2hunter2",
    ],
)
def test_credentials_are_hidden(text):
    assert "ter2" not in redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "mirror:5000/olm@sha256:ab12",
        "olm:v1@sha256:ab12",
        "https://host:6443/api",
        "oidc:ann@example.com",
        "--as=https://dex:5556#ann@example.com",
        "https://accounts.example.com#ann@example.com",
    ],
)
def test_images_addresses_and_users_are_not(text):
    assert redact(text) == text


def test_a_variables_value_is_hidden_in_a_diff():
    change = FieldChange(("env", "[API_TOKEN]"), None, {"name": "API_TOKEN", "value": "hunter2"})
    assert str(change) == 'env[API_TOKEN]: (not set) -> {"name": "API_TOKEN", "value": "***"}'


@given(st.text())
def test_no_control_code_reaches_the_terminal(text):
    assert not [each for each in escaped(text) if ord(each) < 32 or 127 <= ord(each) < 160]


@given(st.text())
def test_a_name_stays_one_word_of_a_suggested_command(name):
    assert shlex.split(kubectl("get", kinds.POD.ref(name, "olm"))) == [
        "kubectl",
        "get",
        f"pod/{name}",
        "-n",
        "olm",
    ]


@pytest.mark.parametrize(
    ("form", "label"),
    [("dot", r"a\"]; n9 [label=\"<b>\\n"), ("mermaid", "a#34;#93;#59; n9 #91;label#61;#34;#60;b#62;#92;n")],
)
def test_a_name_stays_text_in_a_graph(form, label):
    step = Step(APPLY, kinds.CLUSTER_ROLE.ref('a"]; n9 [label="<b>\n'), "")
    assert label in graph_text(
        Plan(
            subject=OLM_RELEASE,
            operation=Operation.UPGRADE,
            from_version=None,
            to_version=None,
            namespace="olm",
            steps=(step,),
        ),
        form,
    )
