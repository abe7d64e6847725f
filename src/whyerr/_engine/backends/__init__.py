"""Where fits run: here, on local workers or on a Dask cluster."""
