import click


@click.command(hidden=True)
def rehearsal() -> None:
    """The process that 'rehearse' starts."""
    from kubectl_olm.cli.output.progress import Phases
    from kubectl_olm.workflows.rehearsal.process import be_the_process

    be_the_process(Phases())
