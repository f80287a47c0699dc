"""The sandbox's stand-in for an integrator's rendering."""

from collections.abc import Iterable


def one_page_pdf(lines: Iterable[str]) -> bytes:
    shown = " ".join(f"<{line.encode('ascii', 'replace').hex()}> '" for line in lines)
    text = f"BT /F 12 Tf 18 TL 60 780 Td {shown} ET"
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    objects = (
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources {font} /Contents 4 0 R >>",
        f"<< /Length {len(text)} >>\nstream\n{text}\nendstream",
    )
    document, index = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(document):010} 00000 n \n"
        document += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n{len(document)}\n%%EOF\n"
    return f"{document}xref\n0 5\n{index}{trailer}".encode()
