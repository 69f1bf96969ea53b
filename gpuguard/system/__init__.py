"""Facts about the machine and its configuration, and the checks on them."""
