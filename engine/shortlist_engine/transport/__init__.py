"""The gRPC services. They only translate: behaviour lives in the engine and the store."""

from shortlist_engine.transport.local import local_client
from shortlist_engine.transport.server import serve_in_thread

__all__ = ["local_client", "serve_in_thread"]
