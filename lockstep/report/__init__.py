"""What people read: the terminal and the figure."""
