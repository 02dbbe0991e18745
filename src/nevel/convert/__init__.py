"""Models to and from the formats of other runtimes and other releases."""
