"""DW and DM as Parquet files, which notebooks and BI tools read without opening the warehouse."""
