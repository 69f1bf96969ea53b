"""Checks that turn facts and logs into findings, one file for each subject."""
