"""The service that `ltt up` starts."""
