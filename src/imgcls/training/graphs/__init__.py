"""Recording a function as a CUDA graph, and deciding when it may be replayed."""
