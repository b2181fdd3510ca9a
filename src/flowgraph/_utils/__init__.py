"""General helpers: validation, indexing, spatial search and parallel execution."""
