"""Running the service as processes. Only this package touches uvicorn's internals."""
