"""Reading and writing tables: CSV, TSV, JSON and workbooks.

`read_table` turns a file into rows of text. For a table of labels, `roles` then finds what each column holds, and
`content` reads the labels, captions and values from those columns.
"""

from medcap.formats.tables.table import Table, read_blocks, read_table, table_writer, write_table

__all__ = ["Table", "read_blocks", "read_table", "table_writer", "write_table"]
