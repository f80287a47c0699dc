"""The tax authority's validators."""

from functools import cache

from lxml import etree, isoschematron

from engine.config.invoicing import Kind

SCHEMATRON = "http://purl.oclc.org/dsdl/schematron"


def complaints(folder, xml, kind):
    return _authority(folder).complaints(xml, kind)


class Authority:
    def __init__(self, folder):
        from saxonche import PySaxonProcessor

        self.folder, self._saxon = folder, PySaxonProcessor(license=False)
        self._schema = etree.XMLSchema(file=str(folder / "xsd/maindoc/UBL-Invoice-2.1.xsd"))
        self._rules = {Kind.EFATURA: self._compiled("efatura"), Kind.EARSIV: self._compiled("earchive")}

    def complaints(self, xml, kind):
        self._schema.validate(etree.fromstring(xml))
        report = self._rules[kind].transform_to_string(
            xdm_node=self._saxon.parse_xml(xml_text=xml.decode(), encoding="utf-8")
        )
        failures = etree.fromstring(report.encode()).xpath("//*[local-name() = 'failed-assert']")
        return [str(error) for error in self._schema.error_log] + [
            failure.xpath("normalize-space()") for failure in failures
        ]

    def _compiled(self, document_type):
        """lxml turns the rules into XSLT, and Saxon runs it, since they use XPath 2."""
        rules = isoschematron.iso_dsdl_include(
            etree.parse(self.folder / "schematron/UBL-TR_Main_Schematron.xml")
        ).getroot()
        rules.xpath("//*[local-name() = 'let'][@name = 'type']")[0].attrib["value"] = repr(document_type)
        strays = rules.findall(f"{{{SCHEMATRON}}}rule")  # outside a pattern they would be skipped
        etree.SubElement(rules, f"{{{SCHEMATRON}}}pattern").extend(strays)
        rules.insert(
            0, etree.Element(f"{{{SCHEMATRON}}}ns", {"prefix": "xs", "uri": "http://www.w3.org/2001/XMLSchema"})
        )
        stylesheet = isoschematron.iso_svrl_for_xslt1(isoschematron.iso_abstract_expand(rules))
        return self._saxon.new_xslt30_processor().compile_stylesheet(
            stylesheet_text=etree.tounicode(stylesheet), encoding="utf-8"
        )


_authority = cache(Authority)
