"""The Shortlist engine. Plugins import `shortlist_engine.api`."""
