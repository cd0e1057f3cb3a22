"""The HTTP services. Each runs in a `Server`, and so stands behind the same gate."""
