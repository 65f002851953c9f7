"""meshmart on one machine: a new project, the demo, and a private Airflow. Importing this does not import Airflow."""
