"""Turns a fuzzer's bytes into changes to structured data. The same bytes make the same changes."""

import polars as pl

NUMBERS = [0, 1, -1, 2, -2, 255, 1000, 10**6, 10**9, 10**13, 10**17, -(10**17), 2**15 - 1]
NUMBERS += [2**31 - 1, 2**32, 2**56, 2**62, -(2**62), 2**63 - 1, -(2**63), 2**64, 10**400]
_FLOATS = [0.0, -1.0, 0.5, 5e-324, 1e-300, 1e300, 1.7e308]
_TEXTS = ["", " ", "/", ".", "\0", "\n", "{x}", "%s", "</script>", "\x1b[2J", "é\u202e", "İ", "²"]
_TEXTS += ["python", "cuda", "gpu", "cpu", "kernel", "wall time", "/dev/zero", "9" * 5000]
_REPEATED = ["a", "a=", "key=", "a.", "/a", "<", "a<", "://a:", "-u=", '"a":', "a@b ", " ", "`"]


class Choices:
    def __init__(self, data):
        self._bytes = iter(data)

    def below(self, limit):
        value, reach = 0, 1
        while reach < limit:
            value, reach = value * 256 + next(self._bytes, 0), reach * 256
        return value % max(limit, 1)

    def take(self, count):
        return bytes(self.below(256) for _ in range(count))

    def one_of(self, items):
        return items[self.below(len(items))]

    def rounds(self):
        """A few, since one refused change hides all the others."""
        return range(1 + self.below(4))


def changed_tree(tree, choices):
    """A copy of JSON-like data, with one value changed, dropped or repeated."""
    root = [tree]
    holder, key = root, 0
    while isinstance(inner := holder[key], dict | list) and inner:
        if holder is not root and not choices.below(5):
            break
        holder[key] = inner = inner.copy()
        holder, key = (
            inner,
            choices.one_of(list(inner) if isinstance(inner, dict) else range(len(inner))),
        )
    if holder is not root and choices.below(16) == 1:
        del holder[key]
    else:
        holder[key] = _changed(holder[key], choices)
    return root[0]


def _changed(value, choices):
    if value is None or choices.below(16) == 1:
        return choices.one_of([None, True, [], {}, "", [[]], 0.5, *NUMBERS])
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return choices.one_of([*NUMBERS, value + 1, value - 1, value * 2, value // 2, -value])
    if isinstance(value, float):
        return choices.one_of(_FLOATS)
    if isinstance(value, str):
        return choices.one_of([*_TEXTS, value + choices.one_of(_REPEATED) * 20_000, value * 2])
    if isinstance(value, list):
        many = value[:1] * 300 if len(str(value[:1])) < 5000 else value
        return choices.one_of([[], value[:1], value[1:], value[::-1], value + value, many, [""]])
    return choices.one_of(
        [{}, dict.fromkeys([choices.one_of(_TEXTS)], next(iter(value.values()), 1))]
    )


def changed_table(table, choices):
    how = choices.below(12)
    if how == 0 or not table.width:
        return choices.one_of([table.clear(), table.head(1), table.tail(-1), table.reverse()])
    if how == 1:
        return pl.concat([table, table.head(choices.below(256))])
    name = choices.one_of(table.columns)
    column, kind = pl.col(name), table.schema[name]
    if how == 2:
        others = [pl.String, pl.Float64, pl.UInt8, pl.Boolean, pl.Date]
        return table.with_columns(column.to_physical().cast(choices.one_of(others), strict=False))
    if kind.is_integer():
        number = pl.lit(choices.one_of(NUMBERS[:-2]), pl.Int64)
        values = [number, number, column + number, column.reverse(), column.max(), column * 2]
        value = choices.one_of(values).cast(kind, strict=False)
    elif isinstance(kind, pl.Enum):
        value = pl.lit(choices.one_of(kind.categories.to_list()), kind)
    else:
        value = ~column if kind == pl.Boolean else column.reverse()
    row = pl.int_range(pl.len())
    picked = choices.below(len(table))
    rows = choices.one_of([row == picked, row >= picked, row >= 0, row % 2 == picked % 2])
    return table.with_columns(pl.when(rows).then(value).otherwise(column).alias(name))


def changed_bytes(data, choices, start=0):
    at = start + choices.below(len(data) - start)
    new = choices.one_of([bytes([choices.below(256)])] * 5 + [b"\xff\xff\xff\xff\x07", b""])
    return data[:at] + new + data[at + choices.one_of([len(new)] * 5 + [0, 1, len(data)]) :]
