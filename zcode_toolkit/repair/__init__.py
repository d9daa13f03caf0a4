"""Finding and mending the logs that DSH refuses, following live ones, and explaining a sudden stop."""
