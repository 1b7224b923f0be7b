"""Files as people save them, read into clean tables.

The stages, in order: `source` (bytes), `delimited` or `formats` (cells), `layout` (which rows are
the table), `columns` and `numbers` (values). `table` runs them on a whole file, and `chunks` on a
file to predict. Whatever they had to decide is issued as a notice.
"""

from bayesnb.inputs.files.chunks import Recipe, read_chunks
from bayesnb.inputs.files.columns import Column
from bayesnb.inputs.files.options import Options
from bayesnb.inputs.files.table import Table, read_table

__all__ = ["Column", "Options", "Recipe", "Table", "read_chunks", "read_table"]
