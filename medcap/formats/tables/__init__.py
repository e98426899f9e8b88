"""Reading and writing tables: CSV, TSV, JSON and workbooks."""

from medcap.formats.tables.table import Table, read_table, table_writer, write_table

__all__ = ["Table", "read_table", "table_writer", "write_table"]
