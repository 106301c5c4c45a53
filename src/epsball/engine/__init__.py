"""Running a search on a model: counting, judging and verifying."""
