"""All that knows how Theano's versions, its two GPU backends and cuDNN's releases differ."""
