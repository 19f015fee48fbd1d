"""The index in a browser. `show` fails every test whose page makes a request or logs an error."""

import pytest

from tbdask.report import CohortRow, ModelResults, Prediction, cohort_page
from tests.report.examples import CLEAR, HOSTILE, large_cohort, measured, side

INVOLVED_RIGHT = "th button[title='Involved, right']"
ROWS = [
    CohortRow("s10", "done", measurements=measured(side(solid=30, cavities=1, cavity_ml=0.04), timika=55)),
    CohortRow("s2", "done", measurements=measured(side(solid=4, effusion_ml=300)), prediction=Prediction({"TB": 0.9})),
    CohortRow("s1", "done", measurements=measured()),
    CohortRow("thick", "done", flags=["thick slices"], measurements=measured()),
    CohortRow("opaque", "done", measurements=measured(None, CLEAR, timika=53)),
    CohortRow("shrunk", "done", measurements=measured(side(600, volume_loss=True), timika=38)),
    CohortRow("queued", "waiting"),
    CohortRow("unread", "failed", "The file is cut short."),
]
URGENT_FIRST = ["unread", "opaque", "shrunk", "thick", "queued", "s1", "s2", "s10"]


def names(page):
    return page.locator("#table td.name > :first-child").all_inner_texts()


def cells(page, table):
    """By each row's first line."""
    rows = page.locator(f"{table} tbody tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText))")
    return {first.split("\n")[0]: others for first, *others in rows}


def visit(scan, order, right=CLEAR, left=CLEAR, patient="p", timika=0):
    measurements = measured(right, left, timika=timika)
    return CohortRow(scan, "done", patient=patient, timepoint=f"t{order}", order=order, measurements=measurements)


def heights(page, title, lung):
    """Of a plot's points above its zero line."""
    plot = page.locator("#plots figure", has_text=title)
    zero = float(plot.locator(".zero").get_attribute("y1"))
    return [zero - float(point.get_attribute("cy")) for point in plot.locator(f".{lung} circle").all()]


def test_failures_then_flags_come_first_and_lost_lung_shows_no_zero(show):
    page = show(cohort_page(ROWS))
    assert names(page) == URGENT_FIRST
    assert "The file is cut short." in page.inner_text("#table tbody tr")
    table = cells(page, "#table")
    right = {scan: row[2:14:2] for scan, row in table.items()}
    assert right["s10"] == ["30", "1", "<0.1", "0", "0", "2,000"]
    assert right["opaque"] == ["No aerated lung", *["–"] * 5]
    assert right["shrunk"] == ["Volume loss†", *["–†"] * 4, "600†"]
    assert table["unread"] == ["failed", *["–"] * 14]
    assert table["s2"][-1] == "0.90"
    assert page.is_hidden("#changes")


def test_sorting_puts_a_missing_lung_on_top_and_no_value_last(show):
    page = show(cohort_page(ROWS))
    page.click(INVOLVED_RIGHT)
    assert names(page) == ["opaque", "s10", "s2", "shrunk", "s1", "thick", "queued", "unread"]
    page.click(INVOLVED_RIGHT)
    assert names(page) == ["s1", "thick", "shrunk", "s2", "s10", "opaque", "queued", "unread"]
    page.click("#table th.name button")
    assert names(page) == ["opaque", "queued", "s1", "s2", "s10", "shrunk", "thick", "unread"]
    page.click("#reset")
    assert names(page) == URGENT_FIRST


def test_words_and_counts_filter_together(show):
    page = show(cohort_page(ROWS))
    page.fill("#search", "SHORT cut")
    assert names(page) == ["unread"]
    page.fill("#search", "")
    for key, expected in {"effusion": ["s2"], "cavities": ["s10"], "lost": ["opaque", "shrunk"]}.items():
        page.click(f"#counts [value={key}]")
        assert names(page) == expected
        assert page.inner_text(f"#counts [value={key}] b") == str(len(expected))
        page.click(f"#counts [value={key}]")
    page.click("#counts [value=flagged]")
    page.fill("#search", "slices")
    assert names(page) == ["thick"]
    page.click("#counts [value=failed]")
    assert names(page) == []
    assert page.is_visible("#nothing")


def test_ten_thousand_scans_are_sorted_and_searched_but_only_a_page_is_laid_out(show, pictures):
    html = cohort_page([*large_cohort(9_999, pictures.thumbnail), CohortRow("z", "failed")])
    assert len(html) < 15_000_000
    page = show(html)
    assert names(page)[:2] == ["z", "scan-0"]
    assert page.locator("#table tbody tr").count() == 100
    assert page.locator("#table img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 64
    page.click(INVOLVED_RIGHT)
    page.click("#next")
    assert names(page)[0] == "scan-5049"
    assert page.inner_text("#range") == "101–200 of 10,000"
    page.fill("#search", "p3332")
    assert names(page) == ["scan-9998", "scan-9997", "scan-9996"]
    page.click("#table tbody button")
    assert list(cells(page, "#course")) == ["scan-9996", "scan-9997", "scan-9998"]


def test_each_measurement_has_its_change_from_the_first_scan_in_a_table_and_a_plot(show):
    first = side(2000, solid=20, glass=6, nodules=4, cavities=2, cavity_ml=40, effusion_ml=300, calcium=50)
    last = side(2300, solid=5, glass=1, nodules=6, calcium=80)
    rows = [visit("a", 3, last, timika=6), visit("b", 1, first, timika=56), visit("c", 2, side(solid=22))]
    page = show(cohort_page(rows))
    course = cells(page, "#course")
    assert list(course) == ["b", "c", "a"]
    assert course["a"][:2] == ["t3", "6\n−50"]
    assert [cell.split("\n")[1] for cell in course["a"][2::2]] == [
        "−20", "−15", "−5.0", "+2.0", "−2", "−40", "−300", "+30", "+300",
    ]  # fmt: skip
    assert page.locator("#plots figure").count() == 10
    start, middle, end = heights(page, "Involved", "right")
    assert start == 0 > middle
    assert end == pytest.approx(2 * middle)
    assert heights(page, "Involved", "left") == [0, 0, 0]


def test_a_lung_that_is_lost_later_is_not_plotted_as_cured(show):
    lungs = side(solid=40), side(600, volume_loss=True), None
    page = show(cohort_page([visit(f"s{n}", n, right) for n, right in enumerate(lungs)]))
    assert [row[2] for row in cells(page, "#course").values()] == ["40", "Volume loss†\n–", "No aerated lung\n–"]
    assert heights(page, "Involved", "right") == [0]


def test_scans_without_an_order_or_a_measurement_are_listed_without_a_change(show):
    failed = CohortRow("baseline", "failed", patient="q", order=0)
    unordered = visit("a", None), visit("b", None)
    page = show(cohort_page([*unordered, failed, visit("c", 1, patient="q"), visit("d", 2, patient="q")]))
    assert list(cells(page, "#course")) == ["c", "d", "baseline"]
    assert "were not measured" in page.inner_text("#unordered")
    page.select_option("#patient", "p")
    assert list(cells(page, "#course")) == ["a", "b"]
    assert page.locator("#plots figure, #course small").count() == 0


@pytest.mark.parametrize("rows", [[], [CohortRow("a", "done")]], ids=["empty", "without findings"])
def test_a_cohort_without_measurements_has_no_columns_for_them(show, rows):
    page = show(cohort_page(rows))
    assert page.locator("#table th").all_inner_texts() == ["Scan", "Status"]
    assert names(page) == [row.scan for row in rows]


def test_feature_sets_show_a_dash_for_no_value(show):
    table = ["features", "naive_bayes"], [["lbp+deep", 0.812], ["histogram", None]]
    page = show(cohort_page(ROWS, ModelResults(feature_sets=table)))
    assert cells(page, "#feature-sets") == {"LBP + Deep": ["0.81"], "Histogram": ["–"]}


def test_users_text_stays_text(show):
    text = " ".join(HOSTILE)
    prediction = Prediction({text: 0.5})
    rows = [
        CohortRow(scan, "failed", text, [text], text, text, order, measured(), prediction)
        for order, scan in enumerate(HOSTILE)
    ]
    page = show(cohort_page(rows, ModelResults(channel_plots={text: ([1], {text: []})})))
    assert sorted(names(page)) == sorted(cells(page, "#course")) == sorted(HOSTILE)
    shown = "#table td.name p, #table td.words, #table th.label, #patient option, #channels td"
    assert page.locator(shown).all_text_contents() == [text] * (4 * len(HOSTILE) + 3)
    assert page.locator("script").count() == 2


def test_a_link_opens_its_report_whatever_the_id(show, tmp_path):
    scan = "a#b 50%25 &Пациент"
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / f"{scan}.html").write_text("<h2 id='opened'>Report</h2>")
    page = show(cohort_page([CohortRow(scan, "done", has_report=True), CohortRow("none", "done")]))
    page.locator("#table a").click()
    assert page.inner_text("#opened") == "Report"


def test_a_probability_names_its_class_and_is_never_rounded_to_certainty(show):
    prediction = Prediction({"Outcome": 0.999, "TB": 0.001}, positives={"Outcome": "failed", "TB": "1"})
    page = show(cohort_page([CohortRow("s1", "done", prediction=prediction)]))
    assert page.locator("#table .label").all_inner_texts() == ["Outcome=failed", "TB", ">0.99", "<0.01"]
