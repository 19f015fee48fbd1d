"""The report in a browser. `show` fails every test whose page makes a request or logs an error."""

import re
from dataclasses import replace

import pytest

from tbdask.report import Prediction, ScanFacts, draw_pictures, scan_page
from tests.report.examples import CLEAR, HOSTILE, burden, chest, graph, measured, side, worst_measurements

MEASUREMENTS = chest()[1].measurements
FACTS = ScanFacts("scan-1", "p7", "month 6", 2.5, "built-in", ["thick slices"])


@pytest.fixture
def report(show, pictures):
    prediction = Prediction({"Cavity": 0.25, "Unknown": None}, out_of_fold=True)
    return show(scan_page(FACTS, MEASUREMENTS, pictures, graph=graph(), prediction=prediction))


@pytest.fixture(scope="module")
def longest():
    """Every part that can grow is longer than any real one."""
    measurements, long = worst_measurements(), "Wide Words " * 25
    facts = ScanFacts(long, long * 2, long, 0.625, long, [f"{n} {long}" for n in range(12)])
    prediction = Prediction({f"{long}{n}": 0.5 for n in range(40)})
    pictures = draw_pictures(*chest(measurements=measurements))
    return scan_page(facts, measurements, pictures, graph=graph(edges=11_000), prediction=prediction)


def drawn(measurements):
    return measurements, draw_pictures(*chest(slice_mm=40, measurements=measurements))


def cells(page, rows):
    return page.locator(rows).evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText))")


def printed_pictures(page, paper):
    """How many each page holds. A count of pages alone would miss pictures that slide over the next page's text."""
    objects = dict(re.findall(rb"(\d+) 0 obj\n(<<.*?)(?:stream|endobj)", page.pdf(format=paper), re.DOTALL))
    sheets = (text for text in objects.values() if re.search(rb"/Type /Page\b", text))
    drawn = ([objects[number] for number in re.findall(rb"/X\d+ (\d+) 0 R", sheet)] for sheet in sheets)
    return [sum(b"/Subtype /Image" in each for each in sheet) for sheet in drawn]


def test_every_part_is_there_and_every_picture_decodes(report):
    for part, text in {
        "header": "month 6",
        "#flags": "thick slices",
        "#impression": "The right lung is 2% involved",
        "#timika": "CT analogue of the Timika score",
        "#findings": "Left lung",
        "#key-slices": "Right consolidation or mass, 30",
        "#lesions": "Right upper zone",
        "#graph": "300 regions",
        "#predictions": "Out-of-fold",
        "#not-assessed": "Miliary disease, a small pneumothorax, fluid-filled cavities",
    }.items():
        assert text in report.inner_text(part)
    assert cells(report, "#predictions tr") == [["Cavity", "", "0.25"]]
    assert cells(report, ".zones tbody tr")[1] == ["Upper zone", "667", "6", "6", "0", "0", "0", "0", "0", ""]
    assert report.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 16


def test_every_picture_has_r_on_its_left_and_l_on_its_right(report):
    marks = report.locator(".film").evaluate_all(
        """films => films.map(film => [...film.querySelectorAll(".mark")]
            .sort((a, b) => a.getBoundingClientRect().x - b.getBoundingClientRect().x)
            .map(mark => mark.innerText).join(""))"""
    )
    assert marks == ["RL"] * 8


def test_the_slider_keys_wheel_and_lesion_table_move_through_the_slices(report, pictures):
    def shown():
        uris = report.locator("#axial img").evaluate_all("images => images.map(image => image.src)")
        number = int(report.inner_text("#position").split()[0]) - 1
        assert uris == [pictures.stack[number].grey, pictures.stack[number].outlines]
        return number

    at_lesion = [each.position_mm for each in pictures.stack].index(-40)
    assert shown() == at_lesion
    report.fill("#slider", "12")
    assert shown() == 12
    report.press("#slider", "ArrowUp")
    assert shown() == 11
    report.dispatch_event("#axial", "wheel", {"deltaY": 100})
    assert shown() == 12
    report.press("#axial", "End")
    assert shown() == len(pictures.stack) - 1
    report.click("#lesions .jump")
    assert shown() == at_lesion
    report.click("#locator .film", position={"x": 50, "y": 1})
    assert shown() == 0


def test_the_outlines_switch_everywhere_at_once(report):
    outlines = report.locator(".outlines:visible")
    assert outlines.count() == 8
    report.uncheck("#viewer .overlay")
    assert (outlines.count(), report.locator(".grey:visible").count()) == (0, 8)
    assert not report.is_checked("#key-slices .overlay")
    report.press("#axial", "o")
    assert outlines.count() == 8


def test_lost_lung_shows_no_zero(show):
    page = show(scan_page(ScanFacts("a"), *drawn(measured(side(600, glass=0.2, volume_loss=True), None))))
    whole, *zones, left = cells(page, ".zones tbody tr")
    assert whole == ["Right lung volume loss†", "600", "–†", "–†", "<1", *["–†"] * 5]
    assert not any("0" in zone for zone in zones)
    assert left == ["Left lung", "No aerated lung found: it may be opaque, collapsed or resected"]
    assert page.locator("#graph, #predictions, #lesions, #flags").count() == 0


def test_a_zone_that_holds_only_fluid_is_not_uninvolved(show):
    right = side(effusion_ml=900)
    right = replace(right, zones=right.zones | {"lower": replace(burden(), lung_ml=0)})
    page = show(scan_page(FACTS, *drawn(measured(right, CLEAR))))
    assert cells(page, ".zones tbody tr")[3] == ["Lower zone", "No lung", *["–"] * 7, ""]


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_longest_report_prints_on_two_pages_and_keeps_its_pictures(show, longest, paper):
    page = show(longest)
    first, second = printed_pictures(page, paper)
    assert first > second == 0
    page.emulate_media(media="print")
    page.add_style_tag(content="main { width: 184mm }")  # A4 within its margins
    assert page.locator("#coronal .film").bounding_box()["height"] > 70  # px, even in the widest common font
    assert "Listed: 10 of 300" in page.inner_text("#lesions")


@pytest.mark.parametrize(("labels", "printed"), [(7, 21), (40, 0)])
def test_reasons_are_printed_while_two_pages_hold_them(show, pictures, labels, printed):
    names = [f"{'Wide Words ' * 25}{n}" for n in range(labels)]
    reasons = dict.fromkeys(names, [(names[0], -12.3)] * 3)
    prediction = Prediction(dict.fromkeys(names, 0.5), True, reasons, names[0])
    page = show(scan_page(FACTS, worst_measurements(), pictures, graph=graph(), prediction=prediction))
    first, second = printed_pictures(page, "Letter")
    assert first > second == 0
    page.emulate_media(media="print")
    assert page.locator(".reasons p:visible").count() == printed
    assert page.locator("#predictions tr:visible").count() == min(labels, 12)


def test_reasons_stand_beside_their_prediction_and_an_unusual_scan_is_marked(show, pictures):
    text = " ".join(HOSTILE)
    reasons = {"TB": [("cavities 2", 1.26), (text, -0.5)], "Type": [("age 30", 0.3)], "Gone": [("age 30", 1)]}
    prediction = Prediction({"TB": 0.9, "Type=a": 0.2, "Type=b": 0.7, "Type=c": 0.1}, False, reasons, text)
    page = show(scan_page(FACTS, MEASUREMENTS, pictures, prediction=prediction))
    shown = {row[0]: [" ".join(cell.split()) for cell in row[3:]] for row in cells(page, "#predictions tr")}
    assert shown == {"TB": [f"+1.3 cavities 2 −0.5 {text}"], "Type=a": [], "Type=b": ["+0.3 age 30"], "Type=c": []}
    assert page.inner_text("#unusual").endswith(f"unreliable: {text}.")


def test_votes_are_not_called_probabilities(show, pictures):
    page = show(scan_page(FACTS, MEASUREMENTS, pictures, prediction=Prediction({"TB": 0.9}, is_vote=True)))
    assert page.text_content("#predictions h2") == "Scores of the voting model"
    assert page.locator("#unusual, .reasons").count() == 0


def test_a_usual_report_prints_on_two_pages_without_its_controls(report):
    first, second = printed_pictures(report, "Letter")
    assert first > second == 0
    report.emulate_media(media="print")
    assert report.locator("input:visible").count() == 0


def test_users_text_stays_text(show, pictures):
    text = " ".join(HOSTILE)
    facts = ScanFacts(f"{text}\udcff", text, text, 1, text, [text])
    lung_graph = replace(graph(), vector=text)
    page = show(scan_page(facts, MEASUREMENTS, pictures, graph=lung_graph, prediction=Prediction({text: 0.5})))
    assert page.inner_text("h1") == f"{text}?"
    assert page.title().startswith(text)
    assert page.locator(".facts dd").all_inner_texts() == [text, text, "1 mm", text]
    assert page.inner_text("#flags p") == page.get_attribute("#predictions th", "title") == text
    assert text in page.inner_text("#graph")
    assert page.locator("script").count() == 1


def test_a_probability_names_its_class_and_is_never_rounded_to_certainty(show, pictures):
    prediction = Prediction({"Outcome": 0.999, "TB": 0.001}, positives={"Outcome": "failed", "TB": "1"})
    page = show(scan_page(FACTS, MEASUREMENTS, pictures, prediction=prediction))
    assert page.locator("#predictions :is(th, .value)").all_inner_texts() == ["Outcome=failed", ">0.99", "TB", "<0.01"]
