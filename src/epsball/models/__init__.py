"""Models of every kind behind one interface. `load` picks the adapter: a file or a folder for each kind."""
