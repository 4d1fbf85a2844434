"""Activations that are made of several layers."""

import math

from lbann import Add, AddConstant, Erf, Identity, Layer, Multiply, Scale, Sigmoid, Tanh


def Gelu(x: Layer) -> Layer:
    """x times the normal distribution function at x."""
    error = Erf(Scale(x, constant=1 / math.sqrt(2)))
    return Multiply(x, Scale(AddConstant(error, constant=1), constant=0.5))


def Gelu_approx(x: Layer) -> Layer:
    """`Gelu` with tanh in place of erf."""
    cube = Multiply(Multiply(Identity(x), x), x)
    angle = Scale(Add(x, Scale(cube, constant=0.044715)), constant=math.sqrt(2 / math.pi))
    return Scale(Multiply(x, AddConstant(Tanh(angle), constant=1)), constant=0.5)


def Silu(x: Layer) -> Layer:
    """x times its sigmoid."""
    return Multiply(x, Sigmoid(x))
