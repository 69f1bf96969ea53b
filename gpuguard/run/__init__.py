"""`gpuguard run`: the process that supervises a command, and what each Python of that command does."""
