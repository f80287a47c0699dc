import pytest

from engine.templates import TemplateLimitPassed, compile_template, render

DOUBLING = "{% set n = namespace(x=START) %}{% for _ in range(60) %}STEP{% endfor %}"
TOO_MUCH = {
    "~": DOUBLING.replace("START", "'ab'").replace("STEP", "{% set n.x = n.x ~ n.x %}"),
    "+": DOUBLING.replace("START", "'ab'").replace("STEP", "{% set n.x = n.x + n.x %}"),
    "a list": DOUBLING.replace("START", "[1]").replace("STEP", "{% set n.x = n.x + n.x %}"),
    "nested lists": DOUBLING.replace("START", "1").replace("STEP", "{% set n.x = [n.x, n.x] %}"),
    "a number": DOUBLING.replace("START", "7").replace("STEP", "{% set n.x = n.x * n.x %}"),
    "a block": DOUBLING.replace("START", "'ab'").replace(
        "STEP", "{% set y %}{{ n.x }}{{ n.x }}{% endset %}{% set n.x = y %}"
    ),
    "%": DOUBLING.replace("START", "'ab'").replace("STEP", "{% set n.x = '%s%s' % (n.x, n.x) %}"),
    "a macro": "{% macro twice(x, n) %}{{ twice(x ~ x, n - 1) if n else x }}{% endmacro %}{{ twice('ab', 60) }}",
    "replace": "{{ ('a' * 900000)|replace('a', 'b' * 900000) }}",
    "the method": "{{ ('a' * 900000).replace('a', 'b' * 900000) }}",
    "join": "{{ range(99999)|join('b' * 900000) }}",
    "map": "{{ range(99999)|map('string')|map('center', 900000)|join }}",
    "a width": "{{ '%9999999999s' % 'a' }}",
    "a width by filter": "{{ '%*s'|format(9999999999, 'a') }}",
    "a width by method": "{{ '{:>9999999999}'.format('a') }}",
    "indent": "{{ ('\n' * 900000)|indent(900000, blank=true) }}",
}
ORDINARY = {
    "{{ name ~ ', ' ~ 3 ~ none }}": "A&B, 3None",
    "{{ 1500000 * 12 }} {{ 20260101 % 7 }}": "18000000 1",
    "{{ '%.2f'|format(2500000) }} {{ '{:,}'.format(2500000) }} {{ '%05d' % 42 }}": "2500000.00 2,500,000 00042",
    "{% for a, b in [(1, 2), (3, 4)] %}{{ a + b }}{% endfor %}": "37",
    "{{ [name, 'c']|map('lower')|join('-')|replace('-', '+') }}{{ missing|default('!') }}": "a&b+c!",
}


@pytest.mark.parametrize("source", TOO_MUCH.values(), ids=TOO_MUCH)
def test_no_way_of_growing_a_value_gets_past_the_limit(source):
    with pytest.raises(TemplateLimitPassed):
        render(compile_template(source, "test"), {})


@pytest.mark.parametrize(("source", "expected"), ORDINARY.items())
def test_ordinary_expressions_are_left_alone(source, expected):
    assert render(compile_template(source, "test"), {"name": "A&B"}) == expected


def test_joined_values_stay_text_in_html():
    assert (
        render(compile_template("<p>{{ '<' ~ name }}</p>", "test", html=True), {"name": "<b>"})
        == "<p>&lt;&lt;b&gt;</p>"
    )
