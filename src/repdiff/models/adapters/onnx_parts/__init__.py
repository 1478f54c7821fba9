"""What the adapter for ONNX is made of, beyond what all exports share."""
