"""The cache: `keys` identifies a computation, and `store` keeps its result in a `folder`."""
