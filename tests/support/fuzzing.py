"""Seeded damage to valid files. SHARDWRIGHT_FUZZ=N tries N times as many cases, the usual ones first."""

import os
import random
import re
import reprlib
import traceback

_NUMBER = re.compile(rb"-?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?")
_NUMBERS = (
    *("", "0", "-0", "-1", "1", "nan", "inf", "-inf", "1e36", "1e39", "1e308", "-1e308", "1e999", "1e-320", "1e", "."),
    *("1,5", "1,234", "1_0", "0x10", "−1", "²", "٣", "9" * 400, "9" * 5000, "9" * 400 + ":00", "1e" + "9" * 30, "sNaN"),
    *(str(2**31), str(2**63), str(-(2**63)), str(2**62 - 1), "4611686018", "null", "true", "[]", "{}", '"a"', "[1,[]]"),
)
_TEXTS = (
    *"\0\t\r\n \"',;|#%:=/\\[]{}*&!\x0b\x1c\x85\xa0\u2028\ufeff\u202eßİ😀",
    *("\r\n", "\n\n", '""', "..", "\\ud800", "\\u0000", "[" * 3000, '{"a":' * 600, "x" * 300, "sep=;\n"),
)
_BYTES = (b"\xff", b"\xff\xfe", b"\xed\xa0\x80", b"\xff" * 8, b"\x7f\xff\xff\xff", b"\0\0\0\1", bytes(8), b"\x80" * 11)


def _damage(data, samples, rng):
    start = rng.randrange(len(data) + 1)
    stop = start + rng.choice((1, 2, 4, 8, 40, 200))
    before, piece, after = data[:start], data[start:stop], data[stop:]
    match rng.choice(("flip", "cut", "drop", "splice", "repeat", "number", "number", "text", "bytes", "lines", "code")):
        case "flip" if piece:
            return before + bytes([piece[0] ^ 1 << rng.randrange(8)]) + data[start + 1 :]
        case "cut":
            return rng.choice((before, before, piece + after))
        case "drop":
            return before + after
        case "splice":
            other = rng.choice(samples)
            return before + other[rng.randrange(len(other)) :]
        case "repeat":
            return before + piece * rng.choice((2, 3, 30)) + after
        case "number" if numbers := list(_NUMBER.finditer(data)):
            number = rng.choice(numbers)
            return data[: number.start()] + rng.choice(_NUMBERS).encode() + data[number.end() :]
        case "text":
            return before + rng.choice(_TEXTS).encode() + data[start + rng.randrange(2) :]
        case "lines" if lines := data.splitlines(keepends=True):
            lines[rng.randrange(len(lines))] = rng.choice((b"", rng.choice(lines)))
            return b"".join(lines[: rng.choice((None, None, 1, 2))])
        case "code" if data.isascii():
            return data.decode().encode(rng.choice(("utf-16", "utf-16-be", "utf-32", "utf-8-sig")))
    odd = rng.choice(_BYTES)
    return before + odd + data[start + len(odd) :]


def fuzz(parse, samples, expected, cases):
    """`parse` must take every sample, and raise nothing but `expected` for a damaged one."""
    for sample in samples:
        parse(sample)
    faults, refused = {}, 0
    cases *= int(os.environ.get("SHARDWRIGHT_FUZZ") or 1)
    for seed in range(cases):
        rng = random.Random(seed)
        data = rng.choice(samples)
        for _ in range(rng.choice((1, 1, 2, 4))):
            data = _damage(data, samples, rng)
        try:
            parse(data)
        except expected as error:
            refused += 1
            str(error).encode()  # It must be fit for rejects.jsonl.
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if "site-packages" not in frame.filename and "/lib/" not in frame.filename]
            place = f"{type(error).__name__} at {os.path.basename(own[-1].filename)}:{own[-1].lineno}"
            faults.setdefault(place, f"{place}, seed {seed}: {str(error)[:120]!r} for {reprlib.repr(data)}")
    print(f"{cases} cases, {refused} refused")
    assert not faults, "\n".join(faults.values())
