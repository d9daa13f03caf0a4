"""Damage that knows nothing of DSH's rules: any member at any depth, or any row, of a log in any format."""

import copy

ODD_VALUES = [None, True, False, 0, 1, -1, 7, 1.5, "", "odd", [], ["odd"], [None], {}, {"odd": 1}]
_CITING = {"sourceEventSeqs", "sourceEventSeq", "messageSeqs", "shadowedSeqs", "shadowedRange", "surfaceOp"}
_CITING |= {"headerSeq", "throughSeq", "seedLength"}
_FILING = (("id",), ("version",))  # These name a log's file, so damage to them is damage to the store.


def _paths(value, path=()):
    """The way to every value inside this one."""
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from _paths(value[key], (*path, key))


def _at(value, path):
    for key in path:
        value = value[key]
    return value


def _pick_row(rows, chance):
    """Half of the time by type, so that rare types get their share."""
    if chance.random() < 0.5:
        return chance.randrange(len(rows))
    kind = chance.choice(sorted({row["type"] for row in rows}))
    return chance.choice([at for at, row in enumerate(rows) if row["type"] == kind])


def _pick_path(rows, at, chance):
    paths = [path for path in _paths(rows[at]) if at or path not in _FILING]
    inner = [path for path in paths if len(path) > 1]
    return chance.choice(inner if inner and chance.random() < 0.8 else paths)  # The envelope is the same in every row.


def delete(rows, at, chance):
    path = _pick_path(rows, at, chance)
    del _at(rows[at], path[:-1])[path[-1]]
    return path


def retype(rows, at, chance):
    path = _pick_path(rows, at, chance)
    value = chance.choice(ODD_VALUES)
    _at(rows[at], path[:-1])[path[-1]] = copy.deepcopy(value)
    return path, value


def borrow(rows, at, chance):
    """Give a member the value that one of the same name has elsewhere, which is likely to look right."""
    path = _pick_path(rows, at, chance)
    others = [_at(row, other) for row in rows for other in _paths(row) if other[-1] == path[-1]]
    value = copy.deepcopy(chance.choice(others))
    _at(rows[at], path[:-1])[path[-1]] = value
    return path, value


def add(rows, at, chance):
    path = chance.choice([path for path in [(), *_paths(rows[at])] if isinstance(_at(rows[at], path), (dict, list))])
    holder = _at(rows[at], path)
    value = copy.deepcopy(chance.choice(ODD_VALUES))
    if isinstance(holder, dict):
        holder["added"] = value
    else:
        value = copy.deepcopy(chance.choice([value, *holder[-1:]]))
        holder.append(value)
    return path, value


def swap(rows, at, chance):
    at = min(max(at, 1), len(rows) - 2)
    rows[at : at + 2] = rows[at + 1], rows[at]
    return _perhaps_renumber(rows, chance)


def drop(rows, at, chance):
    del rows[max(at, 1)]
    return _perhaps_renumber(rows, chance)


def double(rows, at, chance):
    at = max(at, 1)
    rows.insert(at, copy.deepcopy(rows[at]))
    return _perhaps_renumber(rows, chance)


def _perhaps_renumber(rows, chance):
    """Mostly, since a gap in the seqs hides whatever else is wrong."""
    if chance.random() < 0.15:
        return "as it is"
    renumber(rows)
    return "renumbered"


def renumber(rows):
    """Close the gaps in the seqs, and make what cites an event follow it."""
    moved = {}
    due = 0
    for row in rows[1:]:
        key, count = ("seq0", len(row["data"]["dt"]) + 1) if "seq0" in row else ("seq", 1)
        moved.update((row[key] + offset, due + offset) for offset in range(count) if key in row)
        row[key] = due
        due += count
    for row in rows:
        for path in list(_paths(row)):
            cites = _CITING.intersection(path) or (row["type"] == "image/offload" and path[2:][-1:] == ("seq",))
            if cites and type(seq := _at(row, path)) is int:
                _at(row, path[:-1])[path[-1]] = moved.get(seq, seq)


def damage(rows, chance):
    """Change the rows in one place, and say how."""
    change = chance.choice([delete, delete, retype, retype, retype, borrow, add, add, swap, drop, double])
    at = _pick_row(rows, chance)
    place = f"line {at + 1} ({rows[at]['type']})"
    return f"{change.__name__} at {place}: {str(change(rows, at, chance))[:200]}"
