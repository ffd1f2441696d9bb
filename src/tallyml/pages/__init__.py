"""Self-contained HTML: reports, and what notebooks show."""
