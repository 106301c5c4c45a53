"""Results as words, pages and files: a folder for each kind, and the `parts` that they share.

Jinja is slow to import, so a result imports its page only when it is saved or shown.
"""
