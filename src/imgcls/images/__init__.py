"""From bytes to pixels, and recognising an image by its content. Nothing here imports torch."""
