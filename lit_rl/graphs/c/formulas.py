"""C for torch's operations on single elements.

A formula names the operator's arguments. ``T`` is the type that it is worked out in, and ``f`` the
ending of libm's functions for that type. A NaN must come through each, as it does in torch.
"""

import torch

C_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.bool: "uint8_t",
    torch.uint8: "uint8_t",
    torch.int8: "int8_t",
    torch.int16: "int16_t",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
}

_OF_LIBM = "exp expm1 log log1p tanh atanh sin cos erf sqrt floor ceil trunc"
_SIGMOID = "(1 / (1 + exp{f}(-{self})))"
_SOFT_TANH = "tanh{f}(log1p{f}(exp{f}({self})))"
_DENSITY = "({T})0.3989422804014327 * exp{f}(-{self} * {self} / 2)"
_BELOW = "((1 + erf{f}({self} * ({T})0.7071067811865476)) / 2)"

ON_FLOATS = {
    **{name: name + "{f}({self})" for name in _OF_LIBM.split()},
    "round": "nearbyint{f}({self})",
    "pow": "pow{f}({self}, {exponent})",
    "div": "{self} / {other}",
    "reciprocal": "1 / {self}",
    "rsqrt": "1 / sqrt{f}({self})",
    "addcdiv": "{self} + {value} * {tensor1} / {tensor2}",
    "lerp": "{weight} < ({T})0.5 ? {self} + {weight} * ({end} - {self})"
    " : {end} - ({end} - {self}) * (1 - {weight})",
    "sigmoid": _SIGMOID,
    "sigmoid_backward": "{grad_output} * (1 - {output}) * {output}",
    "tanh_backward": "{grad_output} * (1 - {output} * {output})",
    "softplus": "{self} * {beta} > {threshold} ? {self}"
    " : log1p{f}(exp{f}({self} * {beta})) / {beta}",
    "softplus_backward": "{self} * {beta} > {threshold} ? {grad_output}"
    " : {grad_output} / (1 + exp{f}(-{self} * {beta}))",
    "silu": "{self} * " + _SIGMOID,
    "silu_backward": "{grad_output} * " + _SIGMOID + " * (1 + {self} * (1 - " + _SIGMOID + "))",
    "gelu": "{self} * " + _BELOW,
    "gelu_backward": "{grad_output} * (" + _BELOW + " + {self} * " + _DENSITY + ")",
    "elu": "{self} > 0 ? {self} : {alpha} * expm1{f}({self})",
    "mish": "{self} * " + _SOFT_TANH,
    "mish_backward": f"{{grad_output}} * ({_SOFT_TANH} + {{self}} * {_SIGMOID}"
    f" * (1 - {_SOFT_TANH} * {_SOFT_TANH}))",
    "leaky_relu": "{self} > 0 ? {self} : {self} * {negative_slope}",
}
"""For results that are floats."""

ON_NUMBERS = {
    **dict.fromkeys(("clone", "_to_copy"), "{self}"),
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), "0"),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), "1"),
    **dict.fromkeys(("full", "full_like", "new_full"), "{fill_value}"),
    "scalar_tensor": "{s}",
    "fill": "{value}",
    "copy": "{src}",
    "add": "{self} + {alpha} * {other}",
    "sub": "{self} - {alpha} * {other}",
    "rsub": "{other} - {alpha} * {self}",
    "mul": "{self} * {other}",
    "addcmul": "{self} + {value} * {tensor1} * {tensor2}",
    "neg": "-{self}",
    "abs": "{self} <= 0 ? 0 - {self} : {self}",
    **dict.fromkeys(("sign", "sgn"), "({self} > 0) - ({self} < 0)"),
    "maximum": "LARGER({self}, {other})",
    "minimum": "SMALLER({self}, {other})",
    "clamp_min": "LARGER({self}, {min})",
    "clamp_max": "SMALLER({self}, {max})",
    "relu": "{self} < 0 ? 0 : {self}",
    "threshold_backward": "{self} <= {threshold} ? 0 : {grad_output}",
    "hardtanh": "{self} < {min_val} ? {min_val} : {self} > {max_val} ? {max_val} : {self}",
    "hardtanh_backward": "({self} <= {min_val}) | ({self} >= {max_val}) ? 0 : {grad_output}",
    "where": "{condition} ? {self} : {other}",
    "masked_fill": "{mask} ? {value} : {self}",
    "bitwise_and": "{self} & {other}",
    "bitwise_or": "{self} | {other}",
}

TESTS = {
    "eq": "{self} == {other}",
    "ne": "{self} != {other}",
    "lt": "{self} < {other}",
    "le": "{self} <= {other}",
    "gt": "{self} > {other}",
    "ge": "{self} >= {other}",
    "isnan": "{self} != {self}",
    "logical_not": "{self} == 0",
    "logical_and": "({self} != 0) & ({other} != 0)",
    "logical_or": "({self} != 0) | ({other} != 0)",
}
"""These are worked out in their arguments' common type, and the others in their result's."""

FORMULAS = ON_FLOATS | ON_NUMBERS | TESTS

REDUCTIONS = {"sum": "sum", "amax": "max", "amin": "min", "any": "max", "all": "min"}
EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
OF_THE_RESULT = {
    *("self", "size", "out", "dtype", "layout", "device", "pin_memory"),
    *("memory_format", "non_blocking"),
}
"""Arguments that a formula may leave out, since the result's view says all that they do."""
