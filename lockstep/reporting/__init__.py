"""What people read: the terminal, the report and its table."""
