"""The loop that steps attacks, the oracle that they ask, and the ledger of what they find."""
