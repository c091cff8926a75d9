"""Local processes and Dask."""
