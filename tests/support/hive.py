"""Reads a table as Hive does, with the classes of its own that come with Spark, and without Spark."""

from contextlib import contextmanager

from py4j.java_gateway import is_instance_of

from tests.support.spark_servers import QUICK_JAVA


def _items(listed):
    """Py4J ends a loop by an exception, which PySpark's handler cannot take without a Spark."""
    return [listed.get(at) for at in range(listed.size())]


class Hive:
    def __init__(self, gateway, derby):
        self.gateway, self.java, self.hadoop = gateway, gateway.jvm.java, gateway.jvm.org.apache.hadoop
        self.conf = self.hadoop.hive.conf.HiveConf()
        self.conf.set("javax.jdo.option.ConnectionURL", f"jdbc:derby:;databaseName={derby}")
        self.conf.set("hive.metastore.schema.verification", "false")
        self.metastore = self.hadoop.hive.metastore.HiveMetaStoreClient(self.conf)

    def rows(self, database, name):
        """As text, with the partition's value last. The formats and the places are those that the metastore names."""
        table = self.metastore.getTable(database, name)
        properties = self.hadoop.hive.metastore.MetaStoreUtils.getTableMetadata(table)
        partitions = self.metastore.listPartitions(database, name, -1)
        places = [(one.getSd(), _items(one.getValues())) for one in _items(partitions)]
        places = places if table.getPartitionKeysSize() else [(table.getSd(), [])]
        return [(*row, *values) for storage, values in places for row in self._stored(storage, properties)]

    def _new(self, name):
        return self.java.lang.Class.forName(name).newInstance()

    def _stored(self, storage, properties):
        job = self.hadoop.mapred.JobConf(self.conf)
        for name in ("columns", "columns.types"):
            job.set(name, properties.getProperty(name))
        job.set("mapreduce.input.fileinputformat.inputdir", storage.getLocation())
        serde, input_format = (
            self._new(storage.getSerdeInfo().getSerializationLib()),
            self._new(storage.getInputFormat()),
        )
        assert is_instance_of(self.gateway, serde, "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe")
        serde.initialize(job, properties)
        inspector = serde.getObjectInspector()
        for split in input_format.getSplits(job, 1):
            reader = input_format.getRecordReader(split, job, self.hadoop.mapred.Reporter.NULL)
            key, value = reader.createKey(), reader.createValue()
            while reader.next(key, value):
                fields = inspector.getStructFieldsDataAsList(serde.deserialize(value))
                yield [None if field is None else field.toString() for field in _items(fields)]
            reader.close()


@contextmanager
def hive_on(derby):
    """`derby` is the folder of an embedded metastore that nothing else has open."""
    from pyspark import SparkConf
    from pyspark.java_gateway import launch_gateway

    options = f"{QUICK_JAVA} -Duser.timezone=UTC -Dderby.system.home={derby.parent}"
    gateway = launch_gateway(SparkConf(False).set("spark.driver.extraJavaOptions", options))
    try:
        yield Hive(gateway, derby)
    finally:
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()
