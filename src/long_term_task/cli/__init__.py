"""The command line: a thin layer over the SDK, with one error boundary in `main`."""
