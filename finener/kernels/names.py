"""Names of attributes as UTF-8 bytes, end to end, with a NUL after each."""

import numpy as np

from finener.arrays import Array
from finener.kernels.compiler import kernel

COLON = ord(":")


@kernel
def pair_up(keys: Array, texts: Array, has_text: Array, out: Array) -> None:
    """Write each key, with a colon and the next of the texts after it if it has one."""
    key = text = at = np.uint64(0)
    one = np.uint64(1)
    for k in range(len(has_text)):
        while keys[key]:
            out[at] = keys[key]
            key, at = key + one, at + one
        key += one
        if has_text[k]:
            out[at] = COLON
            at += one
            while texts[text]:
                out[at] = texts[text]
                text, at = text + one, at + one
            text += one
        out[at] = 0
        at += one


@kernel
def fingerprint(names: Array, out: Array) -> None:
    """Fill out (names, 4) with a 1 and then 96 bits of hash: keys for an attribute index."""
    at, half = np.uint64(0), np.uint64(32)
    for k in range(len(out)):
        a, b = np.uint64(0x243F6A8885A308D3), np.uint64(0x13198A2E03707344)
        while names[at]:
            a = (a ^ (a >> half) ^ names[at]) * np.uint64(0x9E3779B97F4A7C15)
            b = (b + (b >> half) + names[at]) * np.uint64(0xD6E8FEB86659FD93)
            at += np.uint64(1)
        at += np.uint64(1)
        out[k, 0], out[k, 1], out[k, 2], out[k, 3] = 1, a, a >> half, b >> half
