"""What the messages of Theano, pygpu, CUDA and the compilers mean, a file for each source."""
