"""Changes to the GPU optimiser's passes, one file for each family of ops. Each has a row in `repairs.table`."""
