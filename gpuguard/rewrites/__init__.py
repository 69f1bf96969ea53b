"""Changes to the GPU optimiser's passes: one file for each family of ops, and a row for each in `table`."""
