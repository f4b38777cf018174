"""The memories that a tensor or a tile can be in."""

from enum import StrEnum


class Space(StrEnum):
    DDR = "DDR"
    Vec = "Vec"
    Mat = "Mat"
    Left = "Left"
    Right = "Right"
    Acc = "Acc"
    Bias = "Bias"
    Scaling = "Scaling"
    ScaleLeft = "ScaleLeft"
    ScaleRight = "ScaleRight"
    SSBuf = "SSBuf"
