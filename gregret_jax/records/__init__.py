"""Results as rows and tables, and the identities of policies and problems."""
