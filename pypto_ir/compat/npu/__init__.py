"""Emulates an NPU device in CPU torch. These modules import torch, so they load only once the script has."""
