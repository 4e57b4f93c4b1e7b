"""The gRPC front end and the embedded stack."""
