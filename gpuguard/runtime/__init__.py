"""What happens during a compile or a call: progress, failures, cost and NaNs."""
