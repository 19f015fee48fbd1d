"""The output folder: the only code that writes Zarr and Parquet."""
