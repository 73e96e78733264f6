"""Running a user's file in a process of its own."""
