"""Everything that a user can do, once. Every front end calls these functions."""
