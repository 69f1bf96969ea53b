"""What Theano has removed, with its old meaning, built from ops that run on any device."""
