"""How the layers' arithmetic is done fast. Layers reach it through `cpu`."""
