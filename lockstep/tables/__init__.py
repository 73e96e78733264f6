"""Reading a user's file as typed columns."""
