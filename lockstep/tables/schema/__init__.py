"""What a user's table holds: the task, each column's kind, and what to leave out or point out."""
