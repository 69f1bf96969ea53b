"""Repairs, in this process only: one file for each thing repaired, and a row for each repair in `table`."""
