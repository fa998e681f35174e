"""Requests to replay servers over gRPC, each with a deadline or a way out.

Start with `connection.py`, which is the client of one server. It is built on `channel.py` and
`insert_stream.py`. `shards.py` asks several servers, and `control.py` reads what the roles publish.
`tls/` carries the calls to an address that asks for mutual TLS.
"""
