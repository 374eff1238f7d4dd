"""The keys that add, relabel and leave out samples, whatever their source."""
