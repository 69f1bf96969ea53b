"""An extra that makes Theano work on today's stack: right numbers, cuDNN, NumPy, and the old backend's names."""
