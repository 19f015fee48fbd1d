"""The findings and the impression."""

import itertools
import re
from dataclasses import replace

import pytest

from tbdask.anatomy.grid import LEFT
from tbdask.report.amounts import share, size, spoken_size
from tbdask.report.impression import impression
from tbdask.report.sentences import findings
from tests.report.examples import CLEAR, lesion, measured, side

LOST = side(600, volume_loss=True)


def read(measurements):
    """The paragraphs by heading, and the impression, with plain spaces."""
    texts = dict(findings(measurements)) | {"Impression": " ".join(impression(measurements))}
    return {heading: text.replace("\N{NO-BREAK SPACE}", " ") for heading, text in texts.items()}


def test_clear_lungs():
    lung = (
        "The lung measures about 2,000 mL and is clear. "
        "No consolidation, ground-glass opacity, nodules, cavities or calcification."
    )
    assert read(measured()) == {
        "Right lung": lung,
        "Left lung": lung,
        "Pleura": "No effusion on either side.",
        "Impression": "Both lungs are clear. No cavity or effusion.",
    }


def test_disease_is_told_with_its_side_zone_and_size_and_the_cavity_first():
    left = side(zone="upper", solid=12, cavities=1, cavity_ml=8, effusion_ml=347, calcium=150)
    lesions = (
        lesion("consolidation", LEFT, ml=240, mm=96),
        lesion("cavity", LEFT, ml=8, mm=27, wall_mm=4.2),
        lesion("calcification", LEFT, ml=0.15, mm=7),
    )
    assert read(measured(CLEAR, left, *lesions)) == {
        "Right lung": read(measured())["Right lung"],
        "Left lung": "The lung measures about 2,000 mL, of which 12% is involved, "
        "most severely in the upper zone (37%). "
        "Consolidation or mass, counting cavity walls, occupies 12%, with one area of 96 mm in the upper zone. "
        "There is one cavity, in the upper zone: its air space (8.0 mL) is 27 mm across, with a wall of 4 mm. "
        "There is one calcified focus of 7 mm (150 mm³) in the upper zone. No ground-glass opacity or nodules.",
        "Pleura": "Left effusion of about 350 mL. No right effusion.",
        "Impression": "One cavity of 27 mm in the left upper zone. "
        "The left lung is 12% involved, by consolidation or mass, most severely in the upper zone. "
        "A solid opacity, in the upper zone, measures 96 mm. Left pleural effusion of about 350 mL. "
        "The right lung is clear. Calcification in the left lung.",
    }


def test_a_missing_side_comes_first_and_no_negative_covers_it():
    text = read(measured(CLEAR, None))
    assert text["Impression"] == (
        "No aerated lung found on the left: it may be opaque, collapsed or resected. "
        "The right lung is clear. No cavity or effusion on the right."
    )
    assert text["Left lung"].startswith("No aerated lung found.")
    assert text["Pleura"] == "No right effusion. The left side was not assessed."


def test_volume_loss_qualifies_every_negative():
    text = read(measured(LOST, CLEAR))
    assert text["Impression"].startswith("Volume loss of the right lung")
    assert text["Impression"].endswith("No cavity or effusion was found in what could be measured.")
    assert text["Right lung"].endswith("or calcification in the part that was measured.")
    assert text["Pleura"] == "No left effusion. Where the right lung has lost volume, an effusion cannot be excluded."


def test_a_lung_that_is_missing_shrunken_or_compressed_never_reads_as_clear_or_zero():
    diseases = {}, {"solid": 0.2}, {"nodules": 0.5}, {"glass": 30}, {"calcium": 5}, {"cavities": 1, "cavity_ml": 1}
    losses = {"volume_loss": True}, {"volume_loss": True, "effusion_ml": 2500}
    lungs = [None, *(side(300, **loss, **disease) for loss in losses for disease in diseases)]
    for right, left in itertools.product(lungs, repeat=2):
        foci = [lesion("nodules", count=6)] if right and right.whole.nodules_pct else []
        text = " ".join(read(measured(right, left, *foci)).values())
        assert not re.search(r"clear|\b0%", text), text


def test_a_loss_of_volume_to_fluid_is_named_as_compression():
    text = read(measured(side(300, volume_loss=True, effusion_ml=2500), CLEAR))
    assert text["Impression"].startswith("The right lung is compressed by an effusion to 300 mL.")


def test_a_mass_is_named_however_little_of_the_lung_it_takes_up():
    mass = lesion("consolidation", zone="lower", ml=6, mm=23)
    assert read(measured(side(solid=0.3), CLEAR, mass))["Impression"].startswith(
        "The right lung is nearly clear (under 1% involved), apart from an opacity of 23 mm in the lower zone."
    )
    assert "in the lower zone, measures 23 mm" in read(measured(side(solid=0.3, glass=20), CLEAR, mass))["Impression"]


def test_a_cavitys_wall_is_no_second_lesion_but_a_mass_elsewhere_is():
    right, cavity = side(solid=0.5, cavities=1, cavity_ml=4), lesion("cavity", ml=4, mm=20, wall_mm=4)
    wall, mass = lesion("consolidation", mm=30), lesion("consolidation", ml=3, mm=19, centre_mm=(-90, 0, 70))
    assert "30 mm" not in " ".join(read(measured(right, CLEAR, wall, cavity)).values())
    stretched = lesion("consolidation", ml=7, mm=48)
    assert "48 mm" not in " ".join(read(measured(right, CLEAR, stretched, cavity)).values())
    assert "also holds an opacity of 19 mm" in read(measured(right, CLEAR, wall, mass, cavity))["Impression"]


def test_free_air_leads_the_impression_and_that_lung_is_not_clear():
    text = read(measured(replace(side(1500), free_air_ml=400), CLEAR))
    assert text["Impression"].startswith("Pneumothorax or giant bulla on the right, of 400")
    assert "clear" not in text["Right lung"]


def test_trivial_amounts_stay_in_the_findings():
    text = read(measured(side(glass=0.4, calcium=6, effusion_ml=8)))
    assert text["Impression"] == "Both lungs are nearly clear (under 1% involved). No cavity or appreciable effusion."
    assert "a speck of calcification (6.0 mm³). At most minimal ground-glass opacity." in text["Right lung"]
    assert text["Pleura"] == "At most a trace of fluid on the right (under 20 mL). No left effusion."


def test_the_worse_side_and_the_largest_cavity_lead():
    right = side(glass=5, cavities=1, cavity_ml=2, effusion_ml=50)
    left = side(nodules=20, cavities=2, cavity_ml=30, effusion_ml=600)
    cavities = lesion("cavity", ml=2), lesion("cavity", LEFT, "lower", ml=25, mm=41), lesion("cavity", LEFT)
    first, second, third, fourth = impression(measured(right, left, *cavities))
    assert re.fullmatch(r"Cavities in both lungs \(one right, two left\);.* 41\smm, in the left lower zone\.", first)
    assert second == "The left lung is 22% involved, by nodules."
    assert third == "The right lung is 5% involved, by ground-glass opacity."
    assert re.fullmatch(r"Bilateral .* 600\smL on the left and 50\smL on the right\.", fourth)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([1], "There is one nodule of 24 mm in the upper zone."),
        ([7], "There are seven nodules, in one cluster that spans 24 mm in the upper zone."),
        ([1, 1], "There are two nodules; the larger measures 24 mm, in the upper zone."),
        ([9, 3], "There are 12 nodules; the main cluster, of nine, spans 24 mm in the upper zone."),
    ],
)
def test_nodules_are_counted(groups, expected):
    clusters = [lesion("nodules", count=count) for count in groups]
    assert expected in read(measured(side(nodules=0.5), CLEAR, *clusters))["Right lung"]


def test_rounding_never_makes_something_nothing_or_nearly_all_everything():
    assert [share(pct) for pct in (0, 0.01, 12.4, 99.7, 100)] == ["0", "<1", "12", ">99", "100"]
    assert [size(ml) for ml in (0, 0.01, 2.34, 9.97, 1234.4)] == ["0", "<0.1", "2.3", "10", "1,234"]
    assert spoken_size(0.01, "mL").split() == ["under", "0.1", "mL"]


def test_the_consolidation_that_a_cavity_lies_in_is_named():
    right, cavity = side(solid=8, cavities=1, cavity_ml=24), lesion("cavity", ml=24, mm=44, wall_mm=17)
    around = lesion("consolidation", ml=150, mm=95)
    assert "measures 95 mm" in read(measured(right, CLEAR, around, cavity))["Impression"]
