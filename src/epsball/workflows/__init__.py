"""Jobs made of several others: hardening, chains, and the pictures of why attacks work."""
