"""Reading sources: `reading.read` in this process, and `readers.read` in one that can be ended."""
