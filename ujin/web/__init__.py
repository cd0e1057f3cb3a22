"""The HTTP services. Each app runs in a `Server`, which puts the access checks of `Gate` first."""
