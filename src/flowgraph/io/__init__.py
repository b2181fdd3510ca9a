"""Reading and writing of movies, tables, tracks and model weights."""
