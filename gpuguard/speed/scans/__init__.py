"""Run the steps of a scan as CUDA graphs. "Replaying scans" in docs/design.rst has the method."""
