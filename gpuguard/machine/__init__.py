"""Facts about this machine and its configuration. Nothing here judges them."""
