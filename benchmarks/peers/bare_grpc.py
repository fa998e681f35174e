"""A gRPC server that only takes or gives bytes: `bare_grpc.py PORT`."""

import concurrent.futures
import itertools
import sys
from collections.abc import Iterator

import grpc

OPTIONS = (("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0))


def _take(requests: Iterator[bytes], _context: grpc.ServicerContext) -> bytes:
    """Reads a stream to its end, and answers with how many bytes it had."""
    return str(sum(map(len, requests))).encode()


def _give(request: bytes, _context: grpc.ServicerContext) -> Iterator[bytes]:
    """Repeats the request until the client hangs up."""
    return itertools.repeat(request)


def main(port: str) -> None:
    """Serves on loopback until the process is ended."""
    handlers = {
        "take": grpc.stream_unary_rpc_method_handler(_take),
        "give": grpc.unary_stream_rpc_method_handler(_give),
    }
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(2), options=OPTIONS)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("bare", handlers)])
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(sys.argv[1])
