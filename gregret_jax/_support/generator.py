"""Random draws as plain elementwise arithmetic, which XLA can vectorise and fuse."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.loops import written_out
from gregret_jax._support.special import polynomial

# Taylor coefficients, exact to float32 on [-pi/2, pi/2]. XLA's own sine is not vectorised on CPUs
# in JAX 0.10, and costs more than all the rest of a round.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(7)]
_RETRY_GROUP = 5
# An attempt is rejected with a chance of at most 0.095, so all ten fail with a chance under 1e-10.
_ATTEMPTS = 10


def random_words(
    keys: jax.Array, numbers: jax.Array, high: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """Return the two words of `jax.random.fold_in(key, number)`, with broadcasting.

    A number may have 64 bits, or its upper 32 may be given as `high`. This is Threefry-2x32 (Salmon
    et al., "Parallel random numbers: as easy as 1, 2, 3") unrolled. On a CPU, JAX's own is a loop,
    which XLA cannot fuse with the code that uses the words.
    """
    data = jax.random.key_data(keys)
    schedule = [data[..., 0], data[..., 1], data[..., 0] ^ data[..., 1] ^ np.uint32(0x1BD11BDA)]
    first, second = schedule[0], schedule[1] + numbers.astype(jnp.uint32)
    high = numbers >> 32 if numbers.dtype.itemsize == 8 else high
    if high is not None:
        first = first + high.astype(jnp.uint32)
    for group in range(1, 6):
        for bits in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            first = first + second
            second = ((second << bits) | (second >> (32 - bits))) ^ first
        first = first + schedule[group % 3]
        second = second + schedule[(group + 1) % 3] + group
    return first, second


def as_keys(words: tuple[jax.Array, jax.Array]) -> jax.Array:
    return jax.random.wrap_key_data(jnp.stack(words, axis=-1), impl="threefry2x32")


def words_of(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return a key's two words, for use as random bits. The engines' keys are already hashed."""
    words = jax.random.key_data(key)
    return words[..., 0], words[..., 1]


def stirred(key: jax.Array) -> jax.Array:
    """Return a hashed key, whose words look random even if the key was `jax.random.key(0)`."""
    return as_keys(random_words(key, jnp.uint32(0)))


def hashed(seeds: tuple[jax.Array, jax.Array], numbers: jax.Array | np.ndarray) -> jax.Array:
    """Return a random word for each number and pair of seeds, by a hash cheaper than Threefry."""
    words = seeds[0] + numbers.astype(jnp.uint32) * np.uint32(0x9E3779B9)
    # MurmurHash3's finaliser, with the second seed mixed in half-way.
    words = (words ^ (words >> 16)) * np.uint32(0x85EBCA6B) + seeds[1]
    words = (words ^ (words >> 13)) * np.uint32(0xC2B2AE35)
    return words ^ (words >> 16)


def tie_codes(arms: int) -> np.ndarray:
    """Return a uint32 code for each arm i, with low bits 2 i + 1 and fixed random high bits.

    Tied arms are ranked by their codes times an odd random word, modulo 2^32. These ranks are
    distinct, and each order is equally likely up to the error of a lattice rule with 2^31 points.
    """
    noise = np.random.RandomState(0).randint(2**32, size=arms, dtype=np.uint32)
    bits = (2 * arms).bit_length()
    return (noise >> bits << bits) | np.arange(1, 2 * arms, 2, dtype=np.uint32)


def uniform(words: jax.Array) -> jax.Array:
    """Turn random words into uniform float32 numbers strictly inside (0, 1)."""
    return ((words >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def fine_uniform(words: jax.Array) -> jax.Array:
    """Turn random words into uniform float32 numbers in (0, 1], with steps of 2^-31 near 0."""
    return ((words >> 1).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31


def below(words: jax.Array, limit: jax.Array) -> jax.Array:
    """Turn random words into whole numbers from 0 to `limit` - 1.

    Each is the upper half of the 64-bit product of the word and `limit`.
    """
    limit = limit.astype(jnp.uint32)
    high, low = words >> 16, words & 0xFFFF
    middle = high * (limit & 0xFFFF) + (low * (limit & 0xFFFF) >> 16)
    carry = (low * (limit >> 16) + (middle & 0xFFFF)) >> 16
    return (high * (limit >> 16) + (middle >> 16) + carry).astype(jnp.int32)


def _polar(first: jax.Array, second: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the Box-Muller radius from the first word, and an angle in [-pi/2, pi/2]."""
    chance = fine_uniform(first)
    angle = jax.lax.bitcast_convert_type(second, jnp.int32).astype(jnp.float32)
    return jnp.sqrt(-2 * jnp.log(chance)), angle * (math.pi * 2.0**-32)


def uniform_for_a_coin(word: jax.Array) -> jax.Array:
    """Return a uniform on [0, 1), in steps of 2^-31 near 0, to compare with a small chance."""
    steps = (word >> 1).astype(jnp.int32).astype(jnp.float32)
    return jnp.minimum(steps * 2.0**-31, 1 - 2.0**-24)


def box_muller(first: jax.Array, second: jax.Array) -> jax.Array:
    """Return a standard normal from two random words.

    The angle covers only half the circle, on which the sine has the same law as on the whole.
    """
    radius, angle = _polar(first, second)
    return radius * angle * polynomial(angle * angle, _SINE)


def gamma(seeds: tuple[jax.Array, jax.Array], above: jax.Array, *below: jax.Array) -> jax.Array:
    """Draw a gamma variable for each shape in `above`, divided by one for `below` if given.

    Shapes must be at least 1. The method is Marsaglia and Tsang's, "A simple method for generating
    gamma variables". A ratio shares one pair of normals, and is accepted or rejected as a whole.
    """
    size = above.size

    def propose(shape: jax.Array, normal: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return a proposed draw, and the logarithm of its chance of being accepted."""
        d = shape - 1 / 3
        w = normal * jax.lax.rsqrt(9 * d)
        # The closed form loses its digits for small w, so a series is used there.
        series = -(w**4) * (1 / 4 - w * (1 / 5 - w * (1 / 6 - w * (1 / 7))))
        exact = jnp.log(jnp.maximum(1 + w, 1e-30)) - w * (1 - w * (1 / 2 - w * (1 / 3)))
        return d * (1 + w) ** 3, 3 * d * jnp.where(jnp.abs(w) < 0.1, series, exact)

    def attempt(number: jax.Array, above: jax.Array, *below: jax.Array) -> jax.Array:
        """Return the draws of attempt `number`, with 0 where a draw is rejected."""
        entries = np.arange(above.size, dtype=np.uint32).reshape(above.shape)
        words = [hashed(seeds, entries + size * (3 * number + i)) for i in range(3)]
        radius, angle = _polar(*words[:2])
        # The radius has left one bit unused, which picks the half of the circle.
        cosine = jnp.where(words[0] & 1, radius, -radius) * polynomial(angle * angle, _COSINE)
        first, chance = propose(above, radius * angle * polynomial(angle * angle, _SINE))
        second, other = propose(below[0], cosine) if below else (1.0, 0.0)
        # A NaN shape counts as accepted, or the loop would never end.
        rejected = jnp.log(uniform(words[2])) >= chance + other
        return jnp.where(rejected, 0, first) / jnp.where(rejected, 1, second)

    # Rejections are rare, so each retry draws for only one rejected entry in each group.
    group = max(n for n in range(1, _RETRY_GROUP + 1) if size % n == 0)
    places, shapes = jnp.arange(group)[:, None], [x.reshape(group, -1) for x in (above, *below)]

    def again(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        number, draws = carry
        chosen = places == jnp.where(draws == 0, places, group).min(axis=0)
        fresh = attempt(number, *(jnp.where(chosen, x, 1).max(axis=0) for x in shapes))
        return number + 1, draws + jnp.where(chosen, fresh, 0)

    def until_accepted() -> jax.Array:
        start = jnp.uint32(1), attempt(jnp.uint32(0), *shapes)
        draws = jax.lax.while_loop(lambda carry: (carry[1] == 0).any(), again, start)[1]
        return draws.reshape(above.shape)

    def all_again(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        number, draws = carry
        return number + 1, jnp.where(draws == 0, attempt(number, above, *below), draws)

    def first_accepted() -> jax.Array:
        draws = written_out(all_again, _ATTEMPTS, (jnp.uint32(0), jnp.zeros_like(above)))[1]
        return jnp.where(draws == 0, above / below[0] if below else above, draws)

    return jax.lax.platform_dependent(cpu=until_accepted, default=first_accepted)
