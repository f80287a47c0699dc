"""The codes that an invoice may carry."""

from datetime import date
from functools import cache

from engine.money import currency

# UN/ECE Recommendation 20 codes in everyday use. `extra_units` in the config adds others that the authority accepts.
_UNITS_BY_MEASURE = {
    "count": "C62 NIU H87 EA PR SET DZN T3 IE LS E48 P1",
    "package": "BX PA CT PK BG BO CS RO",
    "mass": "KGM GRM MGM TNE CTM LBR",
    "length": "MTR CMT MMT KMT KTM INH FOT",
    "area": "MTK CMK DMK",
    "volume": "MTQ CMQ DMQ LTR MLT CLT SM3 R9",
    "energy": "KWH MWH GWH KWT",
    "time": "SEC MIN D61 D62 HUR DAY WEE MON QAN ANN",
}
UNITS = frozenset(" ".join(_UNITS_BY_MEASURE.values()).split())

# Zero VAT for a reason that is no exemption in law, so the invoice is still an ordinary sale.
NOT_AN_EXEMPTION = "351"
_PARTIAL = {*range(201, 243), 250} - {203, 210, 222, 224, 233}
_FULL = {*range(301, 345), 350}
EXEMPTION_CODES = frozenset(map(str, _PARTIAL | _FULL)) | {NOT_AN_EXEMPTION}


@cache
def currencies() -> frozenset[str]:
    """Returns the codes of the currencies that an invoice may be in.

    They are legal tender with at most two decimal places, which is all that the authority allows a total.
    """
    from babel.core import get_global
    from babel.numbers import get_territory_currencies

    places = get_global("territory_currencies")
    tender = {code for place in places for code in get_territory_currencies(place, date(2026, 1, 1), date(2026, 3, 1))}
    return frozenset(code for code in tender if currency(code).digits <= 2)
