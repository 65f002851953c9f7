"""Run as a module: creates or upgrades Airflow's own database, and registers the project's DAGs in it."""

from airflow.cli.cli_parser import get_parser


def prepare() -> None:
    """One process for both commands, because importing Airflow takes longer than either."""
    for command in (["db", "migrate"], ["dags", "reserialize"]):
        arguments = get_parser().parse_args(command)
        arguments.func(arguments)


if __name__ == "__main__":
    prepare()
