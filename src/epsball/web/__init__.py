"""The playground: a page on which to watch an attack."""
