"""Label tables, from cells to classes, clinical values and patients by scan. `table.read_labels` is the way in."""
