"""An extra that makes programs faster: it moves work to the GPU, and builds C modules in parallel."""
