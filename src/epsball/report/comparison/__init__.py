"""Results side by side: several models, or one before and after hardening."""
