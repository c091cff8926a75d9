"""Views that several families share. None of them needs to know a rank."""

from collections.abc import Callable

from atc_det.passes.decompositions.builder import Builder, Symbol


def split_heads(op: Builder, x: Symbol, heads: int, batch: Symbol, length: Symbol) -> Symbol:
    """[batch, heads, length, size], from that or from [batch, length, heads * size]."""
    if x.rank == 3:
        return x.reshape(batch, length, heads, x.size(-1) / heads).transpose(0, 2, 1, 3)
    apart, packed = _head_counts(op, x, heads)
    size = x.size(-1) / packed
    x = x.reshape(batch, apart, length, packed, size).transpose(0, 1, 3, 2, 4)
    return x.reshape(batch, apart * packed, length, size)


def join_heads(op: Builder, y: Symbol, heads: int, like: Symbol) -> Symbol:
    """Undoes what `split_heads` did to `like`. The heads may have another size by now."""
    size = y.size(-1)
    if like.rank == 3:
        return y.transpose(0, 2, 1, 3).reshape(like.shape(0, -1), size * heads)
    apart, packed = _head_counts(op, like, heads)
    y = y.reshape(y.size(0), apart, packed, y.shape(2)).transpose(0, 1, 3, 2, 4)
    return y.reshape(like.shape(0, -1), size * packed)


def _head_counts(op: Builder, x: Symbol, heads: int) -> tuple[Symbol, Symbol]:
    """How many heads have an axis of their own, and how many are packed in the last. One of the two is 1."""
    own_axis = x.shape(1, -2)
    return op.vector(own_axis, 1)[:1], op.Gather([heads, 1], own_axis.shape())


def on_rows(op: Builder, x: Symbol, axis: int, change: Callable[[Symbol], Symbol]) -> Symbol:
    """`change` takes and returns [rows, length], where a row runs along `axis`. It may change the length."""
    leading, length, trailing = x.shape(0, axis), op.Gather(x.shape(), [axis]), x.shape(axis)[1:]
    before, after = op.ReduceProd(leading), op.ReduceProd(trailing)
    y = change(x.reshape(before, length, after).transpose(0, 2, 1).reshape(before * after, length))
    length = y.size(1)
    return y.reshape(before, after, length).transpose(0, 2, 1).reshape(leading, length, trailing)
