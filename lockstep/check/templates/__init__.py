"""Files for users to fill in. Each passes the check as it stands."""
