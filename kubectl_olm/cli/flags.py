"""Flags that several commands share. kubectl's own work before or after the subcommand."""

import re
import shlex
from collections.abc import Callable
from typing import Any, TypeVar

import click

from kubectl_olm.base.codes import OVERRIDABLE, Code
from kubectl_olm.cli import GLOBALS

F = TypeVar("F", bound=Callable[..., Any])

_LONGEST_REASON = 500
_KUBECTL_FLAGS = {
    "--kubeconfig": "The kubeconfig file to use.",
    "--context": "The kubeconfig context to use.",
    "--cluster": "The kubeconfig cluster to use.",
    "--user": "The kubeconfig user to use.",
    "--server -s": "The address of the API server.",
    "--token": "A bearer token for the API server.",
    "--as": "A user to impersonate.",
    "--as-uid": "A UID to impersonate.",
    "--certificate-authority": "A file with the certificate authority.",
    "--client-certificate": "A file with a client certificate.",
    "--client-key": "A file with its key.",
    "--tls-server-name": "The name that the server's certificate must have.",
    "--namespace -n": "An operator's namespace, or where to install. An installed OLM is found anywhere.",
}


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        import durationpy

        try:
            seconds = (
                float(value) if str(value).isdecimal() else float(durationpy.from_str(value).total_seconds())
            )
        except (ValueError, OverflowError):
            seconds = -1
        if not 0 <= seconds < 10**7:
            self.fail(f"{value!r} is not a duration such as 90s or 5m", param, ctx)
        return seconds


class Tag(click.ParamType[str]):
    name = "version"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from kubectl_olm.olm.versions.tags import as_tag

        hint = (
            f". {_for_an_operator(ctx, value)}"
            if ctx and ctx.command_path.split()[2:] in (["plan"], ["upgrade"], ["install"])
            else ""
        )
        return as_tag(value) or self.fail(
            f"{value!r} is not an OLM version such as v0.31.0{hint}", param, ctx
        )

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        from kubectl_olm.olm.versions.release import known_facts

        facts = known_facts()
        usable = (tag for tag in facts.tags if Code.NO_ASSETS not in facts.problems_of(tag))
        return [
            CompletionItem(each)
            for tag in usable
            for each in (tag, tag.removeprefix("v"))[: 2 if incomplete else 1]
            if each.startswith(incomplete)
        ]


def complete_contexts(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from kubectl_olm.cli.session import names_to_complete

    earlier = incomplete[: incomplete.rfind(",") + 1]
    return [earlier + name for name in names_to_complete(ctx, "contexts", incomplete.removeprefix(earlier))]


def complete_operators(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from kubectl_olm.cli.session import names_to_complete

    return names_to_complete(ctx, "operators", incomplete)


def _remember(ctx: click.Context, param: click.Parameter, value: Any) -> None:
    if ctx.get_parameter_source(param.name or "") is click.core.ParameterSource.COMMANDLINE:
        flags, name = ctx.meta.setdefault(GLOBALS, {}), max(param.opts, key=len).lstrip("-")
        flags[name] = (*flags.get(name, ()), *value) if param.multiple else value


def global_flags(*, hidden: bool) -> list[click.Parameter]:
    def flag(names: str, text: str, **settings: Any) -> click.Option:
        return click.Option(
            names.split(), help=text, hidden=hidden, expose_value=False, callback=_remember, **settings
        )

    source = (
        "A folder or URL with <tag>/crds.yaml and <tag>/olm.yaml. [default: $KUBECTL_OLM_SOURCE, else GitHub]"
    )
    snapshot = "Read this snapshot or dump in place of a cluster."
    return [
        flag("--source", source, metavar="DIR|URL"),
        flag("--snapshot", snapshot, metavar="FILE|DIR", type=click.Path(readable=False)),
        *(
            flag(
                names,
                text,
                metavar="VALUE",
                shell_complete=complete_contexts if names == "--context" else None,
            )
            for names, text in _KUBECTL_FLAGS.items()
        ),
        flag("--as-group", "A group to impersonate; may be repeated.", multiple=True, metavar="VALUE"),
        flag(
            "--insecure-skip-tls-verify",
            "Do not check the server's certificate.",
            type=bool,
            metavar="[=BOOL]",
        ),
        flag("--request-timeout", "The limit for one request. [default: 30s]", type=Duration()),
        flag(
            "--verbose -v",
            "Fold nothing, and log each request, without secrets.",
            type=int,
            metavar="[LEVEL]",
        ),
    ]


def with_implied_values(words: list[str]) -> list[str]:
    """Go's flags take `--switch`, `--switch=false`, `-v 6` and `-n=olm`; click wants one form for each."""
    spelled = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word == "--insecure-skip-tls-verify":
            word += "=true"
        elif word in ("-v", "--verbose") and not following.isdecimal():
            word = "--verbose=1"
        elif word.startswith("--v="):
            word = f"--verbose={word[4:]}"
        elif word in ("--dry-run=server", "--dry-run=true"):
            word = "--dry-run"
        elif word[:1] == "-" and word[1:2].isalpha() and word[2:3] == "=":
            word = word[:2] + word[3:]
        spelled.append(word)
    return spelled


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def output(*more: str) -> Callable[[F], F]:
    forms = click.Choice(["text", "json", "yaml", *more])
    return click.option(
        "-o",
        "--output",
        type=forms,
        default="text",
        help="The form of the result.",
        expose_value=False,
        callback=_remember,
    )


def _pairs(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    pairs = [value.partition("=")[::2] for value in values]
    if not all(
        old and new and "://" not in old + new and not {" ", "@", "="} & set(old + new) for old, new in pairs
    ):
        raise click.BadParameter("write it as FROM=TO, such as quay.io=mirror.example.com/quay")
    return tuple(dict(pairs).items())


allow = click.option(
    "--allow",
    multiple=True,
    type=click.Choice([code.value for code in OVERRIDABLE]),
    metavar="CODE",
    help="Go ahead despite this finding.",
)
skip = click.option("--skip", multiple=True, metavar="KIND/NAME", help="Leave this object out.")
on_conflict = click.option(
    "--on-conflict",
    type=click.Choice(["keep", "release"]),
    help="Whose value wins where you and the release changed one field.",
)
image_mirror = click.option(
    "--image-mirror",
    "image_mirrors",
    multiple=True,
    metavar="FROM=TO",
    callback=_pairs,
    help="Rewrite this image prefix.",
)
crds_only = click.option(
    "--crds-only", is_flag=True, help="Change only OLM's CRDs, which Helm never upgrades."
)
diff = click.option("--diff", is_flag=True, help="Show each field that changes.")


def plan_options(function: F) -> F:
    """The flags that end up in a plan's `Options`."""
    reset = click.option("--reset", is_flag=True, help="Drop all local changes.")
    return together(allow, skip, on_conflict, reset, image_mirror)(function)


def timeout(text: str, default: str = "5m") -> Callable[[F], F]:
    return click.option("--timeout", type=Duration(), default=default, show_default=True, help=text)


def _for_the_record(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    from kubectl_olm.base.text import one_line

    if len(value or "") > _LONGEST_REASON:
        raise click.BadParameter(f"it is longer than the limit of {_LONGEST_REASON} characters")
    return one_line(value, _LONGEST_REASON) if value else None


def changing(function: F) -> F:
    """The flags of every command that changes the cluster."""
    return together(
        click.option(
            "--dry-run", is_flag=True, help="Have the API server check each step, and write nothing."
        ),
        click.option("-y", "--yes", is_flag=True, help="Do not ask."),
        timeout("The limit for each wait; 0 is none."),
        click.option("--no-rollback", is_flag=True, help="Leave a failed run as it stands."),
        click.option("--reason", metavar="TEXT", callback=_for_the_record, help="Why, such as a ticket."),
        output(),
    )(function)


def soak(
    text: str = "How long a new version must stay healthy.", default: str = "30s", name: str = "--soak"
) -> Callable[[F], F]:
    return click.option(name, type=Duration(), default=default, show_default=True, help=text)


def files(*, required: bool = True) -> Callable[[F], F]:
    return click.option(
        "-f",
        "--filename",
        "paths",
        multiple=True,
        required=required,
        metavar="PATH",
        type=click.Path(readable=False, allow_dash=True),
        help="A file or folder with Subscriptions, or - for standard input; may be repeated.",
    )


approve_only = click.option(
    "--approve-only", is_flag=True, help="Write no Subscription, since Argo CD or Flux applies them."
)
no_image_check = click.option(
    "--no-image-check", is_flag=True, help="Skip the pod that proves the new image can be pulled."
)


def _catalog_places(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> None:
    if not all(all(value.partition("=")) for value in values):
        raise click.BadParameter("write it as NAME=PATH, NAME=HOST:PORT or NAME=docker://IMAGE")
    _remember(ctx, param, values)


def registry_config(function: F) -> F:
    return click.option(
        "--registry-config",
        type=click.Path(exists=True, dir_okay=False),
        metavar="FILE",
        expose_value=False,
        callback=_remember,
        help="The auth file with registry logins. [default: podman's, then docker's]",
    )(function)


def _pull(function: F) -> F:
    text = "Pull bundle images, to check each hop beforehand. [default: yes, but not with --snapshot]"
    return click.option("--pull/--no-pull", default=None, expose_value=False, callback=_remember, help=text)(
        function
    )


def read_catalog(function: F) -> F:
    return click.option(
        "--read-catalog",
        multiple=True,
        metavar="NAME=SOURCE",
        expose_value=False,
        callback=_catalog_places,
        help="Read that CatalogSource from a PATH, HOST:PORT or docker://IMAGE, not from its pod.",
    )(registry_config(_pull(function)))


def _minor(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[int, int] | None:
    majors, example = (
        ("1", "Kubernetes version such as 1.35")
        if param.name == "kubernetes"
        else ("45", "OpenShift version such as 4.20")
    )
    parts = re.fullmatch(rf"v?([{majors}])\.([0-9]{{1,2}})(\.[0-9]{{1,3}})?", value or "")
    if value is not None and not parts:
        raise click.BadParameter(f"{value!r} is not a{'n' * (majors != '1')} {example}")
    return (int(parts[1]), int(parts[2])) if parts else None


def _next_catalogs(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> list[dict[str, Any]]:
    found = [
        re.fullmatch(r"(?:v?(?P<version>[0-9]+\.[0-9]+):)?(?P<name>[^=:]+)=(?P<source>.+)", each)
        for each in values
    ]
    if not all(found):
        raise click.BadParameter("write it as NAME=SOURCE, or as 4.19:NAME=SOURCE")
    return [each.groupdict() for each in found if each]


def cluster_upgrade(function: F) -> F:
    return together(
        click.option(
            "--kubernetes", metavar="VERSION", callback=_minor, help="The cluster's target, such as 1.35."
        ),
        click.option("--openshift", metavar="VERSION", callback=_minor, help="The same, such as 4.20."),
        click.option(
            "--next-catalog",
            "next_catalogs",
            multiple=True,
            metavar="[VERSION:]NAME=SOURCE",
            callback=_next_catalogs,
            help="That catalog from VERSION on, by default the target. SOURCE is as for --read-catalog.",
        ),
    )(function)


def show_values() -> click.Option:
    text = "Withhold no value and no log line, though they may hold credentials."
    return click.Option(["--show-values"], is_flag=True, expose_value=False, callback=_remember, help=text)


def _for_an_operator(ctx: click.Context, word: str) -> str:
    return f"For an operator: kubectl olm operator {ctx.info_name} {shlex.quote(word)}"


def _refuse_name(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    if value and not ctx.resilient_parsing:
        message = f"'{ctx.info_name}' is about OLM itself, and takes no name. {_for_an_operator(ctx, value)}"
        raise click.UsageError(message, ctx)


no_operator = click.argument("name", required=False, expose_value=False, callback=_refuse_name, metavar="")
