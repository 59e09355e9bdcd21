"""Real Quarto on synthetic notebooks."""

import html
import re
import zipfile

import docx
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from ipdma.errors import IpdmaError
from ipdma.params import Params
from ipdma.report.blocks import (
    Answer,
    Bullets,
    Export,
    Heading,
    Headline,
    Method,
    Table,
    Text,
    Verbatim,
    cite,
    ref,
)
from ipdma.run.provenance import PRIVATE
from ipdma.run.render import check_document, render_report
from tests.report.document.notebooks import PROVENANCE, cell, figure, notebook

pytestmark = pytest.mark.quarto

HOSTILE = [
    *(
        "{{< env HOME >}}",
        "{{< include x.qmd >}}",
        "{{{< meta lang >}}}",
        "<script>alert(1)</script>",
        "@smith",
    ),
    *(
        "- dash",
        "+ plus",
        "= equals",
        "/ slash",
        "1. first",
        "# hash",
        "a--b---c...",
        "A|B",
        "$x^2$",
        "\\n\\",
    ),
    *(
        "*star* _low_",
        "`tick`",
        '"quoted" it\'s',
        '#panic("x")',
        "]#[",
        "// not /* a */ comment",
        "&amp; <w:p>",
    ),
    *("[1]{.ipdma-piece}", ":::", "~5 $title$", "Ωμέγα", "Москва", "=SUM(A1)", "https://example.invalid/a"),
]
TITLE = '{{< env HOME >}} <i>"Ωμέγα" & #Москва $x$ @a'
AUTHORS_TEXT = "{{< include x.qmd >}} <img src=x> [link](y) `z` @key"
UNASSIGNED = "\U00050000"


def squeezed(text):
    return re.sub(r"\s", "", text)


def render(folder, notebooks, formats, provenance=PROVENANCE, **keys):
    target = folder / "out"
    target.mkdir()
    render_report(notebooks, Params(**keys), provenance, formats, folder / "work {a} [b] $c é", target)
    return target


def text_of(target, suffix):
    path = target / f"report.{suffix}"
    if suffix == "pdf":
        return "\n".join(page.extract_text() for page in PdfReader(path).pages)
    source = path.read_bytes() if suffix == "html" else zipfile.ZipFile(path).read("word/document.xml")
    return html.unescape(re.sub(r"<[^>]*>", "", source.decode()))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    Image.new("RGB", (60, 20), "red").save(folder / "logo.png")
    wide = pd.DataFrame(
        [[f"R{row}", *(f"{row}.{column:02} (0.10 to 0.90)" for column in range(30))] for row in (1, 2)]
    )
    wide.columns = pd.MultiIndex.from_tuples([("", "Study"), *((f"G{n // 2}", f"C{n}") for n in range(30))])
    long = pd.DataFrame({"Centre": [f"Centre {n}x" for n in range(500)], "Size": range(500)})
    hostile = pd.DataFrame({"Text": HOSTILE, HOSTILE[0]: 1})
    first = notebook(
        "Is text literal?",
        cell("Maths $x^2$ and `@code` [@quarto; @snell2023srma], see @fig-line."),
        cell(
            Method("Approach", f"As published {cite('wolff2019probast')}.", covers=["missing_data"]),
            *map(Text, HOSTILE),
            *map(Heading, HOSTILE),
            Bullets(HOSTILE),
            Verbatim("\n".join(HOSTILE)),
            Table("hostile", " ".join(HOSTILE), hostile, note=" ".join(HOSTILE), covers=["flow"]),
            figure("line", label=f"<b>&{UNASSIGNED}"),
            Text(f"Rare {UNASSIGNED} and bell\x07."),
            Headline(HOSTILE[3], HOSTILE[0]),
            Answer(f"Yes, see {ref('tbl', 'long')}."),
        ),
        cell("Work it out", tags=["teaching"]),
        cell(Text("Forty-two"), source="x = {{< env HOME >}}", tags=["teaching", "solution"]),
    )
    second = notebook(
        "Do big tables fit?",
        cell(Table("wide", "Wide", wide), Table("long", "Long", long, summary_rows=1), Export("extra", long)),
    )
    others = [notebook(f"Question {n}?", cell(Answer("A sentence of some length. " * 9))) for n in range(10)]
    return render(
        folder,
        [first, second, *others],
        ["html", "pdf", "docx"],
        title=TITLE,
        audience="teaching",
        authors=[{"name": "<Author>", "affiliations": "#Place"}],
        text={"background": AUTHORS_TEXT},
        house={"name": "</w:t>{House}", "logo": folder / "logo.png", "colours": ["#123456"]},
        print_figures=True,
    )


@pytest.mark.parametrize("suffix", ["html", "pdf", "docx"])
def test_text_is_literal(report, suffix):
    text = squeezed(text_of(report, suffix))
    # As a paragraph, heading, bullet, verbatim line, cell, caption and note.
    assert [each for each in HOSTILE if text.count(squeezed(each)) < 7] == []
    for each in (TITLE, AUTHORS_TEXT, "<Author>", "#Place", "</w:t>{House}", "x = {{< env HOME >}}"):
        assert squeezed(each) in text


@pytest.mark.parametrize("suffix", ["html", "pdf", "docx"])
def test_references_are_numbered_as_cited(report, suffix):
    text = squeezed(text_of(report, suffix))
    for each in (
        "As published [3].",
        "@code [1,2], see Figure 1.",
        "Yes, see Table 3.",
        "[3] Wolff RF",
        "[2] Snell",
    ):
        assert squeezed(each) in text


def test_the_pdf_pages(report):
    pages = [page.extract_text() for page in PdfReader(report / "report.pdf").pages]
    assert "Question 9?" in pages[0]
    assert all(f"Page {number} of {len(pages)}" in page for number, page in enumerate(pages, start=1))
    assert re.findall(r"Centre (\d+)x", "".join(pages)) == list(map(str, range(500)))
    listing = [squeezed(page) for page in pages if re.search(r"Centre \d+x", page)]
    assert all("CentreSize" in page and "Table3(continued)" in page for page in listing[1:])
    assert all(f"2.{column:02}(0.10to0.90)" in squeezed("".join(pages)) for column in range(30))
    (cited,) = re.findall(r"clusters and people\s+Reported\s+2\.1\s*, p\.\s*(\d+)", "\n".join(pages))
    assert "2.1Istextliteral?" in squeezed(pages[int(cited) - 1])


def test_a_character_without_a_font_is_named_in_the_pdf_and_kept_elsewhere(report):
    assert text_of(report, "pdf").count("[U+50000]") == 2
    assert "No font on the computer" in text_of(report, "pdf")
    assert UNASSIGNED in text_of(report, "html") and UNASSIGNED in text_of(report, "docx")


def test_word_tables_are_real(report):
    document = docx.Document(report / "report.docx")
    hostile, *others = document.tables
    assert [row.cells[0].text for row in hostile.rows[1:]] == HOSTILE
    assert "w:tblHeader" in hostile.rows[0]._tr.xml
    wide = [table for table in others if table.cell(1, 0).text == "Study"]
    assert [each.text for table in wide for each in table.rows[1].cells[1:]] == [f"C{n}" for n in range(30)]
    assert [each.text for each in wide[0].rows[0].cells[:3]] == ["", "G0", "G0"]
    assert len(document.inline_shapes) == 2
    assert 'descr="Alt: A line"' in document.element.xml


def test_every_link_has_a_target(report):
    word = docx.Document(report / "report.docx").element.xml
    assert set(re.findall(r'w:anchor="(.*?)"', word)) <= set(re.findall(r'w:name="(.*?)"', word))
    page = (report / "report.html").read_text(encoding="utf-8")
    assert set(re.findall(r'href="#(.*?)"', page)) <= set(re.findall(r' id="(.*?)"', page))


def test_the_files_beside_the_report(report):
    assert sorted(path.relative_to(report).as_posix() for path in report.rglob("*.*")) == [
        *(f"figures/line.{suffix}" for suffix in ("pdf", "png", "svg")),
        *(f"report.{suffix}" for suffix in ("docx", "html", "pdf")),
        "tables.xlsx",
        *(f"tables/{name}.csv" for name in ("extra", "hostile", "long", "wide")),
    ]
    with Image.open(report / "figures/line.png") as image:
        assert image.size == (6.5 * 300, 2.5 * 300)
    (page,) = PdfReader(report / "figures/line.pdf").pages
    assert "<b>&" in page.extract_text() and not page.images
    svg = (report / "figures/line.svg").read_text(encoding="utf-8")
    assert "#123456" in svg and "#0072b2" not in svg


def test_no_file_holds_a_local_path(report):
    for path in report.rglob("*.*"):
        content = path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        assert report.parent.name.encode() not in content and b"share/quarto" not in content, path.name


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    long = Table("long", "Long", pd.DataFrame({"Centre": [f"Centre {n}" for n in range(150)], "Size": 3}))
    notebooks = [notebook("Q?", cell(long, figure("line")))]
    formats = ["html", "pdf", "docx"]
    return render(tmp_path_factory.mktemp("private"), notebooks, formats, PROVENANCE | {"private": PRIVATE})


def is_on_every_page(text, pdf):
    pages = PdfReader(pdf).pages
    return len(pages) > 3 and all(squeezed(text) in squeezed(page.extract_text()) for page in pages)


def test_a_private_report_says_so_on_every_page(private):
    assert is_on_every_page(PRIVATE, private / "report.pdf")
    (section,) = docx.Document(private / "report.docx").sections
    assert section.header.paragraphs[0].text == PRIVATE and not section.different_first_page_header_footer
    assert pd.read_excel(private / "tables.xlsx", engine="openpyxl").Table[0] == PRIVATE


def test_a_private_page_keeps_its_warning_in_view_and_in_print(private, chromium, tmp_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto((private / "report.html").as_uri())
        for width in (320, 1400):
            page.set_viewport_size({"width": width, "height": 600})
            for anchor in ("tbl-long", "reproducibility"):
                page.evaluate(f"document.getElementById('{anchor}').scrollIntoView()")
                assert page.evaluate("document.elementFromPoint(100, 15).textContent") == PRIVATE
                assert page.locator(f"#{anchor}").bounding_box()["y"] > 34
        page.pdf(path=tmp_path / "printed.pdf")
    assert is_on_every_page(PRIVATE, tmp_path / "printed.pdf")


def test_an_ordinary_report_has_no_warning(report):
    assert PRIVATE not in text_of(report, "html") + text_of(report, "pdf")
    assert docx.Document(report / "report.docx").sections[0].header.paragraphs[0].text == ""
    assert "DO NOT SEND" not in pd.ExcelFile(report / "tables.xlsx", engine="openpyxl").sheet_names


def test_tables_of_odd_shapes(tmp_path):
    words = " ".join(f"w{n}x" for n in range(3000))
    frames = {
        "no_rows": pd.DataFrame(columns=["a", "b"]),
        "nothing": pd.DataFrame(),
        "one_column": pd.DataFrame({"a": ["x", ""]}),
        "subheadings": pd.DataFrame({"a": ["x", "y"], "b": ""}),
        "tall": pd.DataFrame({"a": ["x" * 300], "b": [words]}),
    }
    tables = [Table(name, "Odd", frame, summary_rows=name == "tall") for name, frame in frames.items()]
    texts = [Text(""), Bullets([]), Text(" ".join(ref("tbl", name) for name in frames))]
    pages = PdfReader(render(tmp_path, [notebook("Q?", cell(*tables, *texts))], ["pdf"]) / "report.pdf").pages
    found = [re.findall(r"w\d+x", page.extract_text()) for page in pages]
    assert [word for page in found for word in page] == words.split()
    assert max(map(len, found)) < 1500


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([cell(Text(ref("tbl", "absent")))], "tbl-absent"),
        ([cell("See @fig-absent."), cell(Text("x"))], "fig-absent"),
        ([cell("As in [see @nobody, p. 3]."), cell(Text("x"))], "nobody"),
        ([cell(Export("a", pd.DataFrame()), Export("A", pd.DataFrame()))], "Two tables"),
    ],
)
def test_a_broken_report_is_an_error(tmp_path, content, message):
    with pytest.raises(IpdmaError, match=message):
        render(tmp_path, [notebook("Q?", *content)], ["html"])


def test_what_would_stop_the_report_is_found_beforehand(tmp_path):
    (tmp_path / "logo.png").write_text("not an image")
    for keys, message in [
        ({"house": {"logo": tmp_path / "logo.png"}}, "not a PNG"),
        ({"text": tmp_path / "absent.md"}, "no file"),
        ({"not_applicable": "99"}, "neither a topic nor an item"),
    ]:
        with pytest.raises(IpdmaError, match=message):
            check_document(Params(**keys))
