"""What a run leaves behind: the spool, the tables and the saved file."""
