"""Registers meshmart's pages where this folder is Airflow's plugins folder and the package is not installed."""

from importlib.metadata import entry_points

# Airflow reports a plugin that it finds both here and by its entry point as an import error.
if not entry_points(group="airflow.plugins", name="meshmart"):
    from meshmart.airflow.ui.plugin import MeshmartPlugin  # noqa: F401
