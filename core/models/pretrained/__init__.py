"""Chronos-2, a pretrained forecasting model, run in ONNX Runtime."""
