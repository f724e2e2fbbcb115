"""Label tables.

`_rows` turns bytes into cells, `_cells` says what they mean, and `_header` finds the header.
`_columns` gives each column its role, with `_labels`, `_split` and `_groups`. `_files` finds the
files that fit a cell, `_matching` settles each row's file, and `_table` runs these steps.
"""
