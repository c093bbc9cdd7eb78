"""A read-only web console. See docs/console.md."""
