"""Reports as text, HTML and pictures. These take reports and findings, and import neither."""
