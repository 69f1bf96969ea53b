"""Formulas, in ops that Theano has for the GPU, for ops that it leaves on the host. `table` has a row for each."""
