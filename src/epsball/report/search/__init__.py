"""The result of an audit or an attack. Those of a transfer and of the chain build on it."""
