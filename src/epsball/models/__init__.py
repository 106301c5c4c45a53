"""Models of every kind behind one interface: one adapter a file."""
