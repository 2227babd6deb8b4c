from kubectl_olm.cli.output.console import out
from kubectl_olm.cli.output.plans import show_plan_findings
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import local_change


def test_one_change_to_many_objects_takes_one_line(capsys):
    same = [local_change("kept on", kinds.CONFIG_MAP.ref(f"map-{n}", "olm"), "a label") for n in range(6)]
    show_plan_findings(
        out, [*same, local_change("kept on", kinds.SECRET.ref("s", "olm"), "data")], diff=False
    )
    assert capsys.readouterr().out.strip().splitlines() == [
        "info: kept on ConfigMap olm/map-0 and 5 more (--diff lists them): a label [local-change]",
        "info: kept on Secret olm/s: data [local-change]",
    ]
