"""From a name or a file to the object itself, with its weights and its classes' names."""
