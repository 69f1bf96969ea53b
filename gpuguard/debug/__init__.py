"""An extra that looks into a function: where a GPU would place it, what it costs, and where a NaN began."""
