"""The command line: it parses, calls an operation and prints, with one error boundary in `main`."""
