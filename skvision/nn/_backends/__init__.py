"""Fast implementations of the layers. Read `protocol` first; `choice` picks a backend."""
