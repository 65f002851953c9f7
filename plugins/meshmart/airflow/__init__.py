"""meshmart under Airflow. No other part of the package imports it."""
