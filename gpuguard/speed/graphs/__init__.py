"""Remember optimised graphs in the compile cache. "Remembering graphs" in docs/design.rst has the method."""
