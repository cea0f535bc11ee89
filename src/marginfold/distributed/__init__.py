"""All that knows Dask. Nothing here is imported until it is needed, since Dask is optional."""
