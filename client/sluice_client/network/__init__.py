"""Calls to replay servers over gRPC, each with a deadline or a way out."""
