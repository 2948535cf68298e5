"""A PDF's text."""

import re
from contextlib import closing

from long_term_task.handlers.sources.request import FetchError

# PDFium puts one of these where it has joined a word that was hyphenated at a line's end.
_JOINS = re.compile("[\x02\ufffe]")


def text_of(data: bytes) -> str:
    import pypdfium2

    pages = []
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            for page in document:
                with closing(page):
                    pages.append("\n".join(page.get_textpage().get_text_range().splitlines()))
    except pypdfium2.PdfiumError as error:
        raise FetchError(f"The PDF is damaged or needs a password ({error}).") from None
    if not (text := _JOINS.sub("", "\n\n".join(pages)).strip()):
        raise FetchError("The PDF has no text. It may be a scan, which needs OCR in a `run` goal.")
    return text
