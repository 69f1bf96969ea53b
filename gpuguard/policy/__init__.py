"""The settings in force, the record of start-up, and the one place that decides what raises."""
