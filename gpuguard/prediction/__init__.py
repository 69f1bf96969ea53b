"""Place a graph as a CUDA GPU would, with no GPU."""
