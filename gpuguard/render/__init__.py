"""Reports as text, HTML and pictures."""
