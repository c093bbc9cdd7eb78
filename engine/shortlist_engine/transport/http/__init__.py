"""The API over HTTP: the Connect protocol's unary calls, derived from the protos. See docs/http.md."""
