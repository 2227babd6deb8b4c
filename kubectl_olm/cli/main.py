"""The entry points, and the one place where errors are caught."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from kubectl_olm import __version__
from kubectl_olm.cli.flags import global_flags, show_values, with_implied_values

PROGRAM = "kubectl olm"
# As --help lists them. It imports no command, so their summaries are here.
_SECTIONS = {
    "Look": {
        "status": "Show OLM's version and health",
        "doctor": "Say why OLM or an operator is stuck",
        "packages": "List packages by catalog",
        "readiness": "Say what a cluster upgrade would break, and what to upgrade first",
        "snapshot": "Save what the reading commands need, for --snapshot",
    },
    "Change OLM": {
        "plan": "Show what going to a version would do",
        "rehearse": "Run the upgrade and its rollback on a throwaway copy",
        "upgrade": "Upgrade, with checkpoints and rollback",
        "install": "Install, or finish a half install",
        "uninstall": "Remove OLM and all that it made at run time",
    },
    "Recover": {
        "resume": "Finish an interrupted run or rollback",
        "rollback": "Undo the last run on OLM itself",
        "history": "List the last runs, or report on one",
    },
    "Operators and fleets": {
        "operator": "List, upgrade, roll back, install, remove and sync operators",
        "fleet": "Look at, plan and upgrade many clusters",
    },
    "Releases": {
        "releases": "List OLM's versions and their known problems",
        "pull": "Copy releases into a folder, for an air gap",
        "images": "List every image that a release uses",
        "render": "Print a release, or a Job that upgrades to it, for GitOps",
        "demo": "Watch upgrades and a rollback on a throwaway control plane",
    },
}
COMMANDS = tuple(name for commands in _SECTIONS.values() for name in commands)
_INTERNAL = ("job", "sync-job", "member", "rehearsal")
# None that changes the cluster: what those print also goes into the record of runs.
_MAY_SHOW_VALUES = ("status", "doctor", "plan", "render", "operator plan", "operator diff", "operator export")
_EPILOG = f"kubectl's flags (--context, -n, ...) work here too: see '{PROGRAM} --help'."
_COLLECT_AFTER = 200_000
_NO_FILE_NAMES = ":4"  # the last line of a completion is a directive to kubectl


def _add_shared_flags(command: click.Command, path: str, *, hidden: bool) -> None:
    command.params += [show_values()] if path in _MAY_SHOW_VALUES else []
    command.params += global_flags(hidden=hidden)
    command.epilog = _EPILOG
    for name, each in getattr(command, "commands", {}).items():
        _add_shared_flags(each, f"{path} {name}", hidden=hidden)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS + _INTERNAL:
            return None
        if cmd_name not in self.commands:
            module = cmd_name if cmd_name in ("operator", "fleet") else "olm"
            declared = importlib.import_module(f"kubectl_olm.cli.commands.{module}")
            self.add_command(command := getattr(declared, cmd_name.replace("-", "_")))
            _add_shared_flags(command, cmd_name, hidden=not ctx.resilient_parsing)
        return self.commands[cmd_name]

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS + _INTERNAL and not args[0].startswith("-") and not ctx.resilient_parsing:
            import difflib

            near = difflib.get_close_matches(args[0], COMMANDS, n=1, cutoff=0.5)
            ctx.fail(f"no such command {args[0]!r}." + (f" Did you mean '{near[0]}'?" if near else ""))
        return super().resolve_command(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), summary) for name, summary in commands.items()])
        click.Command.format_options(self, ctx, formatter)


@click.group(
    cls=_Commands,
    params=global_flags(hidden=False),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="kubectl-olm %(version)s")
def root() -> None:
    """Upgrade, install, remove and diagnose Operator Lifecycle Manager and its operators.

    \b
    Examples:
      kubectl olm status
      kubectl olm plan v0.31.0
      kubectl olm upgrade v0.31.0
      kubectl olm operator list
    """


def run(words: list[str]) -> int:
    try:
        return int(root.main(with_implied_values(words or ["--help"]), PROGRAM, standalone_mode=False) or 0)
    except Exception as problem:
        from kubectl_olm.cli.session import report_failure

        return report_failure(problem)


def _prepare_streams() -> None:
    if sys.stdout is None:
        sys.exit(f"error: standard output is closed; to discard it, redirect it to {os.devnull}")
    # Left closed, the descriptor would go to the next file or socket that is opened.
    for number, name, mode in ((0, "stdin", "r"), (2, "stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
            os.set_inheritable(number, True)  # noqa: FBT003 - it takes no keyword
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def main() -> NoReturn:
    # Imports and CRD schemas are many small objects that stay; collecting among them only costs time.
    gc.set_threshold(_COLLECT_AFTER)
    _prepare_streams()
    if sys.argv[1:2] == ["__complete"]:
        del sys.argv[1]
        complete()
    # Reads that nobody waits for any more must not hold up the exit. All output is flushed as it is written.
    os._exit(run(sys.argv[1:]))


def complete() -> NoReturn:
    from click.shell_completion import ShellComplete

    *words, incomplete = sys.argv[1:] or [""]
    items = ShellComplete(root, {}, PROGRAM, "").get_completions(with_implied_values(words), incomplete)
    candidates = [item.value for item in items if item.type == "plain"]
    print(
        *dict.fromkeys(candidates),
        *[_NO_FILE_NAMES] * bool(candidates),
        sep="\n",
        end="\n" * bool(candidates),
    )
    sys.exit(0)
