"""Walk a compiled graph and judge where its work runs."""
