"""From an image's bytes to its pixels, and to the fingerprint by which it is recognised."""
