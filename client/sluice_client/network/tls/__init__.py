"""Mutual TLS to a server that stands behind stunnel, for an address of the form HOST:PORT?tls=DIR.

gRPC's own TLS refuses a peer that does not negotiate HTTP/2 by ALPN, which stunnel cannot do. So
gRPC speaks plainly to a relay on this machine, and the relay speaks TLS to the server's stunnel.

Start with `route.py`, which a channel uses. `relay.py` is the relay's program, and
`relay_process.py` starts and stops it. `certificates.py` checks the user's folder, and
`failures.py` explains a connection that the relay could not make.
"""
