"""Where flows run: Prefect servers, deployments and the service.

This file imports nothing, since commands use some of these modules without loading Prefect.
"""
