import click


@click.command()
def demo() -> None:
    """Watch a whole upgrade, and a rollback, on a throwaway control plane.

    Starts etcd and the Kubernetes API server on loopback, and never touches your own clusters.

    \b
    Examples:
      kubectl olm demo
    """
    from kubectl_olm.cli.demo_script import play
    from kubectl_olm.cli.session import session

    with session() as current:
        play(current.source)
