"""Pairs brackets within sentences. A token's code is 4 · kind, plus OPENS, CLOSES or both."""

from finener.arrays import Array
from finener.kernels.compiler import kernel
from finener.kernels.keys import BEFORE

OPENS, CLOSES = 1, 2
KINDS = 3


@kernel
def bracket_values(codes: Array, values: Array, starts: Array, stacks: Array, out: Array) -> None:
    """out[token] is the value of the innermost open bracket and, if the token closes one, the
    values just before and after its partner.

    Each kind has its own stack, so a stray `<` spoils no `( )`. stacks[kind] is the token on top
    or -1, and stacks[KINDS + token] is the one below.
    """
    for sentence in range(len(starts) - 1):
        for kind in range(KINDS):
            stacks[kind] = -1
        for token in range(starts[sentence], starts[sentence + 1]):
            innermost = max(stacks[0], stacks[1], stacks[2])
            if innermost >= 0:
                out[token, 0] = values[innermost]
            kind = codes[token] >> 2
            partner = stacks[kind]
            if codes[token] & CLOSES and partner >= 0:
                out[token, 1] = values[partner - 1] if partner > starts[sentence] else BEFORE
                out[token, 2] = values[partner + 1]
                stacks[kind] = stacks[KINDS + partner]
            elif codes[token] & OPENS:
                stacks[KINDS + token], stacks[kind] = partner, token
