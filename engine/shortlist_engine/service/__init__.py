"""The gRPC services. They only translate: behaviour lives in the engine and the store."""

from shortlist_engine.service.local import local_client
from shortlist_engine.service.server import serve_in_thread

__all__ = ["local_client", "serve_in_thread"]
