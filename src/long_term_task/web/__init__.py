"""The owner's page, a front end that the service serves."""
