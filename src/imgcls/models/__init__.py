"""Networks, the LightningModule around them, and the checkpoint format."""
