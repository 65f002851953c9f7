"""The quality pages inside Airflow's UI."""
