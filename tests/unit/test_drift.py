from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Finding, Severity, warning
from kubectl_olm.planning.drift import unlisted_losses


def losing(*names):
    refs = tuple(kinds.SECRET.ref(name, "olm") for name in names)
    return [Finding("namespace-not-empty", Severity.WARNING, str(names), affects=refs).document()]


def test_only_a_loss_that_was_not_listed_makes_a_plan_stale():
    assert unlisted_losses(losing("a", "b"), losing("b", "c")) == ["Secret olm/c is now at risk"]
    assert unlisted_losses(losing("a", "b"), losing("b")) == []
    assert unlisted_losses([], [warning("install-in-flight", "no loss").document()]) == []
