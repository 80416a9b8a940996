"""BLAS dsyrk for kernels. Numba exposes only the general matrix product, which takes twice the operations."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import get_cython_function_address, intrinsic

_SYMBOL = "hdselect_dsyrk"  # Cached kernels refer to this name, since the address differs between processes.
binding.add_symbol(_SYMBOL, get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))


@intrinsic  # type: ignore[untyped-decorator]
def add_lower_products(_: Any, out: Any, stride: Any, rows: Any, n_rows: Any, width: Any) -> Any:
    """Add rows.T @ rows to the lower triangle of `out`. `rows` is contiguous float64 of shape (n_rows, width)."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def to_pointer(value: Any) -> Any:
            with builder.goto_entry_block():
                stack_slot = builder.alloca(value.type)
            builder.store(value, stack_slot)
            return stack_slot

        out, rows = values[0], values[2]
        stride, n_rows, width = (to_pointer(builder.trunc(values[k], ir.IntType(32))) for k in (1, 3, 4))
        # BLAS is column-major, so its upper triangle is the lower one here.
        upper, no_transpose = (to_pointer(ir.IntType(8)(ord(letter))) for letter in "UN")
        one = to_pointer(ir.DoubleType()(1.0))
        arguments = [upper, no_transpose, width, n_rows, one, rows, width, one, out, stride]
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(
            builder.module.globals.get(_SYMBOL) or ir.Function(builder.module, function_type, _SYMBOL), arguments
        )
        return context.get_dummy_value()

    return types.none(out, types.int64, rows, types.int64, types.int64), generate_code
