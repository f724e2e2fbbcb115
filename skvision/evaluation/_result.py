"""The path under which the pickles of versions 1.0 to 1.2 name these. No code imports it."""

from skvision import Comparison as Comparison, ModelResult as ModelResult
