"""Protobuf: its descriptors as shapes, and the kernel that walks a message."""
