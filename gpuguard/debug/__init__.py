"""What a call costs, and where a NaN began."""
