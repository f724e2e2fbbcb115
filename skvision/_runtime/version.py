"""The one place that holds the version."""

VERSION = "2.0.0"
