"""Options that several commands have. Those left unset are not passed on: defaults live in the API."""
