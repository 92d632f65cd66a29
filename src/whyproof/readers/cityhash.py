"""CityHash64, version 1.0, by whose low 32 bits CatBoost knows a category's label.

CatBoost's Python package does not expose it. Arithmetic is modulo 2^64.
"""

import string
from itertools import count

import numpy as np

_MASK = 2**64 - 1
_K0, _K1, _K2, _K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_MULTIPLIER = 0x9DDFEA08EB382D69
_IS_PLAIN = np.isin(np.arange(256), list((string.ascii_letters + string.digits).encode()))
_SUFFIX = b"(hashed)"


def label_hash(text: bytes) -> int:
    """The hash of a label."""
    length = len(text)
    method = _short if length <= 16 else _medium if length <= 32 else _long
    return (method if length <= 64 else _blocks)(text, length) & 0xFFFFFFFF


def label_with_hash(wanted: int) -> str:
    """A label such as "k3Jd9aQz(hashed)" that has this hash, so CatBoost treats it as the real one.

    Each step of the hash of 16 bytes can be undone, which gives the first 8 from the last 8.
    """
    last = _word(_SUFFIX, 0)
    second, inverse = np.uint64(_rotate(last + 16, 16)), np.uint64(pow(_MULTIPLIER, -1, 2**64))
    chunks = (np.arange(start, start + 2**14, dtype=np.uint64) for start in count(0, 2**14))
    while True:
        x = ((next(chunks) << 32 | np.uint64(wanted)) ^ np.uint64(last)) * inverse
        x = (x ^ x >> 47) * inverse ^ second
        first = ((x ^ x >> 47) * inverse ^ second).astype("<u8")
        plain = first[_IS_PLAIN[first.view(np.uint8)].view(np.uint64) == 0x0101010101010101]
        if len(plain):
            return (plain[:1].tobytes() + _SUFFIX).decode()


def _word(text: bytes, at: int, size: int = 8) -> int:
    return int.from_bytes(text[at : at + size], "little")


def _rotate(x: int, by: int) -> int:
    x &= _MASK
    return (x >> by | x << (64 - by)) & _MASK


def _mix(x: int) -> int:
    x &= _MASK
    return x ^ x >> 47


def _pair(first: int, second: int) -> int:
    mixed = _mix((first ^ second) * _MULTIPLIER)
    return _mix((second ^ mixed) * _MULTIPLIER) * _MULTIPLIER & _MASK


def _short(text: bytes, n: int) -> int:
    if n > 8:
        last = _word(text, n - 8)
        return _pair(_word(text, 0), _rotate(last + n, n)) ^ last
    if n >= 4:
        return _pair(n + (_word(text, 0, 4) << 3), _word(text, n - 4, 4))
    if n > 0:
        return _mix((text[0] + (text[n >> 1] << 8)) * _K2 ^ (n + (text[-1] << 2)) * _K3) * _K2
    return _K2


def _medium(text: bytes, n: int) -> int:
    a, b = _word(text, 0) * _K1, _word(text, 8)
    c, d = _word(text, n - 8) * _K2, _word(text, n - 16) * _K0
    return _pair(_rotate(a - b, 43) + _rotate(c, 30) + d, a + _rotate(b ^ _K3, 20) - c + n)


def _long(text: bytes, n: int) -> int:
    def half(a: int, z: int, at: int) -> tuple[int, int]:
        b, c = _rotate(a + z, 52), _rotate(a, 37)
        a += _word(text, at)
        c += _rotate(a, 7)
        a += _word(text, at + 8)
        return a + z, b + _rotate(a, 31) + c

    v = half(_word(text, 0) + (n + _word(text, n - 16)) * _K0, _word(text, 24), 8)
    w = half(_word(text, 16) + _word(text, n - 32), _word(text, n - 8), n - 24)
    return _mix(_mix((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2


def _blocks(text: bytes, n: int) -> int:
    def weak(at: int, a: int, b: int) -> tuple[int, int]:
        w, x, y, z = (_word(text, at + offset) for offset in (0, 8, 16, 24))
        a += w
        return (a + x + y + z) & _MASK, (
            _rotate(b + a + z, 21) + _rotate(a + x + y, 44) + a
        ) & _MASK

    x, y, z = _word(text, 0), _word(text, n - 16) ^ _K1, _word(text, n - 56) ^ _K0
    v, w = weak(n - 64, n, y), weak(n - 32, n * _K1, _K0)
    z += _mix(v[1]) * _K1
    x, y = _rotate(z + x, 39) * _K1, _rotate(y, 33) * _K1
    for at in range(0, (n - 1) & ~63, 64):
        x = _rotate(x + y + v[0] + _word(text, at + 16), 37) * _K1 ^ w[1]
        y = _rotate(y + v[1] + _word(text, at + 48), 42) * _K1 ^ v[0]
        z = _rotate(z ^ w[0], 33)
        v, w = weak(at, v[1] * _K1, x + w[0]), weak(at + 32, z + w[1], y)
        z, x = x, z
    return _pair(_pair(v[0], w[0]) + _mix(y) * _K1 + z, _pair(v[1], w[1]) + x)
