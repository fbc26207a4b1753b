"""Matrix products that round their inputs to bfloat16, and leave all else in float32.

That is the one form in which a CPU's bfloat16 instructions are faster than its float32 ones.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@jax.custom_vjp
def rounded_product(x: Float[Array, "n inputs"], weight: Float[Array, "outputs inputs"]) -> Float[Array, "n outputs"]:
    """`x @ weight.T`. The products of its backward pass round their inputs too."""
    return _forward(x, weight)[0]


def _forward(x: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
    x, weight = x.astype(jnp.bfloat16), weight.astype(jnp.bfloat16)
    return _product(x, _transposed(weight)), (x, weight)


def _backward(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    (x, weight), gradient = inputs, gradient.astype(jnp.bfloat16)
    return _product(gradient, weight), _product(_transposed(gradient), x)


rounded_product.defvjp(_forward, _backward)


def _product(left: Float[Array, "n k"], right: Float[Array, "k m"]) -> Float[Array, "n m"]:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def _transposed(matrix: Float[Array, "n m"]) -> Float[Array, "m n"]:
    """A true copy. XLA would fold a plain transpose into the product, and then compute that in float32."""
    return jax.lax.optimization_barrier(matrix.T.ravel()).reshape(matrix.shape[::-1])
