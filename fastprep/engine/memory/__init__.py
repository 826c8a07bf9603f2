"""Memory budgets, and the store that caches or spills blocks of rows."""
