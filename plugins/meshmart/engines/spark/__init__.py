"""A warehouse of Parquet tables on Spark, listed in a Hive metastore, with its state in a SQL database."""

from meshmart.engines.spark.engine import SparkEngine

__all__ = ["SparkEngine"]
