"""The driver, libraries and configuration of this machine. Each file has the facts of one subject, and its checks."""
