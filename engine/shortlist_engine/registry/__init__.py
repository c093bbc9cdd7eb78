"""The installed plugins, and the config's instances of them."""
