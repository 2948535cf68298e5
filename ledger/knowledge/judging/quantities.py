"""Finds numbers, dates and times in English and Chinese, and gives equal ones equal values."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple


class Quantity(NamedTuple):
    """`kind` is a dimension such as "length", or "number" where there is no known unit."""

    kind: str
    value: str

    @property
    def is_when(self) -> bool:
        is_year = self.kind == "number" and len(self.value) == 4 and "19" < self.value < "21"
        return is_year or self.kind in ("date", "weekday", "quarter")

    def agrees_with(self, other: "Quantity") -> bool:
        if self.kind == other.kind == "date":
            # "3 May" restates "3 May 2027".
            parts = zip(self.value.split("-"), other.value.split("-"), strict=True)
            both = [(ours, theirs) for ours, theirs in parts if ours and theirs]
            return bool(both) and all(ours == theirs for ours, theirs in both)
        kinds = {self.kind, other.kind}
        if kinds == {"date", "number"}:
            return self.value.rstrip("-") == other.value.rstrip("-")
        return self.value == other.value and (len(kinds) == 1 or kinds == BARE)


BARE = frozenset({"number", "version"})

# A kind's units, with the size of each.
_UNIT_TABLE = """
percent: %|percent|per cent|pct=1, 成=10
dollars: $|us$|usd|dollar|us dollar|美元=1, cent|美分=0.01
euros: €|eur|euro|欧元=1
pounds: £|gbp|英镑=1
yuan: ¥|cny|rmb|yuan|元|块钱=1
duration: ms|millisecond|毫秒=0.001, s|sec|second|秒=1, min|minute|分钟=60
duration: h|hr|hour|小时|个小时=3600, day|天=86400, week|周|星期|个星期=604800
months: month|个月=1, year|yr|年=12, decade=120
length: mm|millimetre|millimeter|毫米=1, cm|centimetre|centimeter|厘米=10
length: m|metre|meter|米=1e3, km|kilometre|kilometer|公里|千米=1e6
mass: mg|milligram|毫克=1, g|gram|克=1e3, 斤=5e5, kg|kilo|kilogram|公斤|千克=1e6, tonne|ton|吨=1e9
volume: ml|millilitre|milliliter|毫升=1, litre|liter=1e3
bytes: kb|kilobyte=1, mb|megabyte=1e3, gb|gigabyte=1e6, tb|terabyte=1e9
power: watt|瓦=1, kw|kilowatt|千瓦=1e3, mw|megawatt|兆瓦=1e6, gw=1e9
"""
_UNITS = {
    name: (kind, Fraction(factor))
    for kind, units in re.findall(r"(\w+): (.+)", _UNIT_TABLE)
    for names, factor in (unit.split("=") for unit in units.split(", "))
    for name in names.split("|")
}
_SCALES = {
    **dict.fromkeys(("hundred", "百"), 100),
    **dict.fromkeys(("k", "thousand", "千"), 10**3),
    **dict.fromkeys(("m", "mn", "million"), 10**6),
    **dict.fromkeys(("b", "bn", "billion"), 10**9),
    **dict.fromkeys(("t", "trillion"), 10**12),
} | {"dozen": 12, "十": 10, "万": 10**4, "亿": 10**8}
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMERALS = {
    **{word: value for value, word in enumerate(_SMALL.split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{digit: value for value, digit in enumerate("零一二三四五六七八九")},
    "两": 2,
    "〇": 0,
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_RANKS = tuple("级期号区线等")
_ORDINALS = ("first", "second", "third", "fourth")

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May)|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_HAN = "[零〇一二两三四五六七八九十]"
_FEW = rf"(?:\d{{1,2}}|{_HAN}{{1,3}})"
_NUMERAL = "|".join(f"{_SMALL} {_TENS}".split())
_UNIT = "|".join(re.escape(name) for name in sorted(_UNITS, key=len, reverse=True))
_PATTERN = re.compile(
    rf"""(?<![a-z0-9_\#])(?<![a-z0-9]\.)(?<![a-z]-)(?:
      (?P<y1>\d{{4}})[-/](?P<m1>\d\d?)[-/](?P<d1>\d\d?)(?!\d)
    | (?P<d3>\d\d)\.(?P<m3>[01]\d)\.(?P<y>20\d\d)(?!\d)
    | (?:(?P<y2>\d{{4}})\s?年\s?)?(?P<m2>{_FEW})\s?月份?(?:\s?(?P<d2>{_FEW})\s?[日号])?
    | (?P<y3>(?:19|20)\d\d)\s?年
    | (?P<d4>\d\d?)(?:st|nd|rd|th)?\ (?:of\ )?(?P<m4>{_MONTH})(?:,?\ (?P<y4>\d{{4}})\b)?
    | (?P<m5>{_MONTH})(?:\.?\ (?P<d5>\d\d?)(?:st|nd|rd|th)?\b)?(?:,?\ (?P<y5>\d{{4}})\b)?
    | (?P<weekday>mon|tues|wednes|thurs|fri|satur|sun)days?\b
    | (?:周|星期|礼拜)(?P<han_weekday>[一二三四五六日天])(?!次)
    | q(?P<quarter>[1-4])\b | 第?(?P<han_quarter>[1-4一二三四])\s?季度
    | (?P<nth_quarter>first|second|third|fourth)[ -]quarter\b
    | (?P<h1>\d\d?)(?::(?P<min1>\d\d)(?P<seconds>:\d\d)?|(?=\ ?[ap]\.?m\b))
      (?:\ ?(?P<half1>[ap])\.?m\b)?
    | (?:(?P<half2>[上下中]午|[早晚]上|凌晨|傍晚)\s?)?(?P<h2>{_FEW})(?<!(?<!十)一)\s?[点时]
      (?!{_HAN}(?!{_HAN}{{0,2}}分))(?:\s?(?P<min2>{_FEW})\s?分|(?P<thirty>半))?
    | (?!\d{{1,3}}(?:\.\d{{3}}){{2}})v?(?P<version>\d{{1,9}}(?:\.\d{{1,9}}){{2,9}})(?![a-z0-9-])
    | (?P<before>v|us\$|[$€£¥]|(?:usd|eur|gbp|cny|rmb)\ |百分之)?
      (?: (?P<digits>(?:(?<![0-9%])[-−])?
            (?:\d{{1,3}}(?:[,.'’\ ]\d{{3}}(?!\d)){{1,7}}|\d{{1,24}})
            (?:\.\d{{1,24}}|,\d\d?(?![\d.]))?)(?P<line>\.x)?(?!\d|\.[0-9x])(?:st|nd|rd|th)?
          (?P<scale>(?:\s?(?:[万亿百]|千(?![米克瓦]))){{1,3}}
            |(?:\ ?(?:hundred|thousand|[mb]illion|trillion|bn|mn)|k|(?-i:[MBT])
              |(?(before)[mb]|(?!)))\b)?
        | (?P<words>(?:{_NUMERAL})\b
            (?:[ -](?:{_NUMERAL}|hundred|thousand|[mb]illion|trillion|dozen)\b){{0,8}})
        | (?P<han>{_HAN}(?:{_HAN}|[百万亿]|千(?![米克瓦])){{0,20}}(?:点{_HAN}{{1,6}}[万亿]?)?)
      )(?:[ -]?(?P<unit>{_UNIT})s?)?(?!(?<=[a-z])[a-z0-9])(?!(?<=[0-9])[a-z][0-9a-f]*\d)
    )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def split_quantities(text: str) -> Iterator[str | Quantity]:
    """The text in order, with a Quantity in place of each one that it holds."""
    position = 0
    for match in _PATTERN.finditer(text):
        found = {name: part for name, part in match.groupdict().items() if part}
        # Alone, 一 and "one" are mostly articles or parts of words.
        lone = found.get("han") == "一" or found.get("words", "").lower() == "one"
        ranked = text.endswith("第", 0, match.start()) or text.startswith(_RANKS, match.end())
        if lone and "unit" not in found and not ranked:
            continue
        yield text[position : match.start()]
        yield _amount(found) if found.keys() & {"digits", "words", "han"} else _point(found)
        position = match.end()
    yield text[position:]


def _amount(found: dict[str, str]) -> Quantity:
    # A comma before one or two digits is a decimal point. Other marks group thousands.
    digits = re.sub(r",(?=\d\d?$)", ".", found.get("digits", "").replace("−", "-"))
    # 1.500 is either 1.5 or 1500, so it equals only itself.
    is_ambiguous = digits.count(".") > 1 or re.fullmatch(r"-?[1-9]\d{0,2}\.\d\d0", digits)
    if digits:
        value = Fraction(0 if is_ambiguous else re.sub("[,'’ ]", "", digits))
        for scale in re.findall(r"[a-z]+|\S", found.get("scale", "").lower()):
            value *= _SCALES[scale]
    elif "words" in found:
        value = Fraction(_spelled(re.split("[ -]", found["words"].lower())))
    else:
        value = _han_number(found["han"])
    unit = found.get("before", found.get("unit", "")).strip().lower().replace("百分之", "%")
    bare = "version" if unit == "v" or "line" in found else "number"
    kind, factor = _UNITS.get(unit, (bare, Fraction(1)))
    if re.fullmatch("[KMGT]b", found.get("unit", "")):
        kind = "bits"
    if is_ambiguous:
        return Quantity(kind, f"{digits}{found.get('scale', '')}*{factor}?")
    # As a number 3.10 would equal 3.1, but as a version it doesn't.
    if kind in BARE and "scale" not in found and re.search(r"\.\d+0$", digits):
        return Quantity(kind, digits)
    return Quantity(kind, str(value * factor))


def _spelled(parts: list[str]) -> int:
    total = group = pending = 0
    for part in parts:
        scale = _SCALES.get(part)
        if scale is None:
            pending += _NUMERALS[part]
        elif part in ("十", "百", "千", "hundred", "dozen"):
            group, pending = group + (pending or 1) * scale, 0
        elif total < scale:
            total, group, pending = (total + group + pending) * scale, 0, 0
        else:
            total, group, pending = total + (group + pending) * scale, 0, 0
    return total + group + pending


def _han_number(text: str) -> Fraction:
    whole, _, decimals = text.partition("点")
    if not any(char in _SCALES for char in whole):
        value = Fraction("".join(str(_NUMERALS[char]) for char in whole))
    else:
        value = Fraction(_spelled(list(whole)))
        # 两万五 is 25,000.
        if len(whole) > 2 and whole[-1] in _NUMERALS and whole[-2] in _SCALES:
            value += _NUMERALS[whole[-1]] * (_SCALES[whole[-2]] // 10 - 1)
    for place, char in enumerate(decimals, 1):
        if char in _SCALES:
            value *= _SCALES[char]
        else:
            value += Fraction(_NUMERALS[char], 10**place)
    return value


def _whole(text: str) -> int:
    if text.isdigit():
        return int(text)
    return _MONTHS.index(text[:3].lower()) + 1 if text.isascii() else int(_han_number(text))


def _point(found: dict[str, str]) -> Quantity:
    """A point in a series: a version, day, quarter, time or date."""
    parts = {name.rstrip("12345"): part.lower() for name, part in found.items()}
    if "version" in parts:
        return Quantity("version", parts["version"])
    if "weekday" in parts:
        return Quantity("weekday", str(_WEEKDAYS.index(parts["weekday"][:3]) + 1))
    if "han_weekday" in parts:
        return Quantity("weekday", str(_NUMERALS.get(parts["han_weekday"], 7)))
    if "nth_quarter" in parts:
        return Quantity("quarter", str(_ORDINALS.index(parts["nth_quarter"]) + 1))
    if quarter := parts.get("quarter", parts.get("han_quarter")):
        return Quantity("quarter", str(_whole(quarter)))
    if "h" in parts:
        hour = _whole(parts["h"])
        if parts.get("half") in ("p", "下午", "晚上", "傍晚"):
            hour = hour % 12 + 12
        elif parts.get("half") in ("a", "凌晨"):
            hour %= 12
        minute = 30 if "thirty" in parts else _whole(parts.get("min", "0"))
        return Quantity("time", f"{hour}:{minute:02}{parts.get('seconds', '')}")
    return Quantity("date", "-".join(str(_whole(parts[p])) if p in parts else "" for p in "ymd"))
