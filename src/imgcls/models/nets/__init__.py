"""Networks. Each takes `input_shape` and `outputs`, and returns logits."""
