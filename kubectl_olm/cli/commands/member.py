import click

from kubectl_olm.workflows.fleet.children import be_a_child


@click.command(hidden=True)
def member() -> None:
    """The process that 'fleet' starts for each context."""
    be_a_child()
