"""Spreading work over processes and machines. Ray does the scheduling, the transport and the retries."""
