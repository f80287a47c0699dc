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
INCENTIVE_CODES = frozenset({"308", "339"})
"""The authority takes these only on an investment incentive's invoice, which has fields of its own."""
_PARTIAL = {*range(201, 243), 250} - {203, 210, 222, 224}
_FULL = {*range(301, 345), 350}
EXEMPTION_CODES = frozenset(map(str, _PARTIAL | _FULL)) - INCENTIVE_CODES | {NOT_AN_EXEMPTION}

VAT = "0015"
TAXES = {
    "0021": "BSMV",
    "0022": "Sigorta muameleleri vergisi",
    "0059": "Konaklama vergisi",
    "4080": "Özel iletişim vergisi",
    "4081": "5035 sayılı kanuna göre özel iletişim vergisi",
    "0071": "ÖTV 1. liste",
    "9077": "ÖTV 2. liste",
    "0073": "ÖTV 3. liste",
    "0074": "ÖTV 4. liste",
    "0075": "ÖTV 3A liste",
    "0076": "ÖTV 3B liste",
    "0077": "ÖTV 3C liste",
    "4071": "Elektrik ve havagazı tüketim vergisi",
    "8002": "Enerji fonu",
    "8004": "TRT payı",
    "8005": "Elektrik tüketim vergisi",
}
"""The other taxes that are a per cent of a line and are added to it, with their names."""
TAXES_UNDER_VAT = frozenset(TAXES) - {"0021", "0022", "0059", "4080", "4081"}
"""Those that VAT is charged on."""

_PARTLY_WITHHELD = {
    20: "624 626",
    30: "601 625",
    40: "601 627",
    50: "603 604 605 609 614 615 616 623 627",
    70: "603 609 612 613 615 617 618 619 620",
    90: "602 606 607 608 610 611 612 613 621 622",
}
WITHHOLDING = {
    code: [percent for percent, theirs in _PARTLY_WITHHELD.items() if code in theirs.split()] or [100]
    for code in map(str, [*range(601, 628), *range(801, 826)])
}
"""The per cents of the VAT that a buyer may withhold, by code."""

EARSIV, BASIC, COMMERCIAL, PUBLIC = "EARSIVFATURA", "TEMELFATURA", "TICARIFATURA", "KAMU"
"""The profiles that Vade writes."""
CUSTOMS, SOCIAL_SECURITY = "1460415308", "7750409379"
"""Buyers for whom the authority has rules of their own."""
CUSTOMS_ALIASES = {
    "IHRACAT": "urn:mail:ihracatpk@gtb.gov.tr",
    "YOLCUBERABERFATURA": "urn:mail:yolcuberaberpk@gtb.gov.tr",
}
PROFILES_FOR_CUSTOMS = *CUSTOMS_ALIASES, "OZELFATURA", PUBLIC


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
