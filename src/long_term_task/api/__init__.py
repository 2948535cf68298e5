"""The SDK. Import its names from `long_term_task`."""
