"""Values and maths that every other folder shares."""
