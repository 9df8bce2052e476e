"""A small graph IR with the semantics of ONNX, and the ways in and out of it."""
