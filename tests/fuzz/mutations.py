"""Ways to spoil an input, each of which keeps most of it, so that a reader gets a long way in."""

import io
import json
import re
import zipfile

_WORDS = """0 -0 -1 1e999 1E-999999999 1e999999999 NaN -Infinity sNaN 0.0000000000001 99999999999999999999 1,234
    1.234,56 (5) ٣ ² ½ 0000-00-00 0001-01-01 9999-12-31 2025-02-29 1899-12-30 31.12.9999 2025-03-12T25:00 45728
    0001-01-01T00:00:00+14:00 null true [] {} =1+1 #N/A İ ı ß ﬁ .. ../x @ a@ @b a@b@c a@xn-- a@[::1] % %s %( {0} {{ {%
    $x ${ : :: A:0 A:NaN ~ < & &#0; &x; <![CDATA[ <!-- <?x?> <!DOCTYPE[ =?utf-8?b?=?= =?x?q?=ff?= utf-7 idna base64"""
AWKWARD = [
    *_WORDS.split(),
    *("", "\n\n", *" \"',;\t\r\n\\\0\x1b\ufeff\u202e\uffff\ud800"),
    *(each * 5000 for each in ("9", "a", " ", "(", "<", "[", "a.", "a@", '"', "-", "> ")),
]
_WORD = re.compile(rb"[\w.:@\x80-\xff-]+")


def of_bytes(data, chance):
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        words = [each.span() for each in _WORD.finditer(data)] or [(0, 0)]
        lines = [each.span() for each in re.finditer(rb".*\n|<(\w+:?\w*)[ >].*?</\1>", data)] or [(0, 0)]
        place, awkward = chance.randrange(len(data) + 1), chance.choice(AWKWARD).encode(errors="surrogatepass")
        word, line = chance.choice(words), chance.choice(lines)
        (start, end), new = chance.choice(
            [
                *[(word, awkward)] * 5,
                (word, data[slice(*chance.choice(words))]),
                ((place, place), awkward),
                ((place, place + 1), chance.randbytes(1)),
                ((place, len(data)), b""),
                (line, b""),
                (line, data[slice(*line)] * chance.choice((2, 50))),
                (line, data[slice(*chance.choice(lines))]),
            ]
        )
        data = data[:start] + new + data[end:]
    return data


def of_workbook(data, chance):
    """Mostly of the XML inside it, and sometimes of the archive itself."""
    if chance.random() < 0.15:
        place = chance.randrange(len(data))
        return data[:place] + chance.randbytes(1) + data[place + 1 :]
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        chosen = chance.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 12])
        for name in old.namelist():
            new.writestr(name, of_bytes(old.read(name), chance) if name == chosen else old.read(name))
    return result.getvalue()


def of_json(data, chance):
    """Mostly of one value, so that it is still JSON."""
    if chance.random() < 0.2:
        return of_bytes(data, chance)
    document, places = json.loads(data), []

    def collect(holder):
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                collect(holder[key])

    collect(document)
    for holder, key in chance.sample(places, chance.choice((1, 1, 2))):
        other, its_key = chance.choice(places)
        odd = chance.choice(
            (None, True, [], {}, [[]], 0, -1, 100, 0.001, 1e308, 10**30, json.loads(json.dumps(other[its_key])))
        )
        holder[key] = chance.choice((odd, chance.choice(AWKWARD)))
    return json.dumps(document).encode()
