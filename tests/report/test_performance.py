"""The index's sections on the models, in a browser."""

from dataclasses import replace

import numpy as np
import pytest

from tbdask.job import Job
from tbdask.models.scores import Challenge
from tbdask.report import CohortRow, ModelResults, Prediction, Study, cohort_page
from tbdask.report.performance import lay_out_performance
from tests.report.examples import HOSTILE, evaluated

TEXT = " ".join(HOSTILE)
NAMES = {"TB": ("no", "yes"), TEXT: ("a", "b", TEXT)}
STUDY = Study(Job(), 120, 40, "0.1.0", "site", [TEXT, "B"], clinical=[TEXT])


@pytest.fixture(scope="module")
def evaluation():
    skills = {"svm": 1.2, "voting": 0.5, "clinical-baseline": 0.1, "acquisition-baseline": 0.1}
    return evaluated(NAMES, skills, challenge=Challenge("ImageCLEF", (("TB",),)))


def changed(evaluation, rows, where, **values):
    """With new values in the rows that match `where`."""
    own = [
        row.model_copy(update=values) if where.items() <= dict(row).items() else row
        for row in getattr(evaluation, rows)
    ]
    return evaluation.model_copy(update={rows: own})


def rows_of(page, table):
    return page.locator(f"{table} tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText.trim()))")


def test_tables_plots_and_links_show_the_evaluation(show, evaluation):
    worst, unreported = (each.scan for each in evaluation.mistakes[:2])
    rows = [CohortRow(worst, "done", has_report=True), CohortRow(unreported, "done")]
    page = show(cohort_page(rows, ModelResults(evaluation=evaluation, drivers={"TB": [(TEXT, 0.62)]}, study=STUDY)))
    main, lead = evaluation.metrics[0], evaluation.differences[0]
    header, first, *others = rows_of(page, "#comparison")
    assert header == ["Label", "svm", "voting", "clinical-baseline", "acquisition-baseline"]
    assert first[:2] == ["TB", f"{main.auc:.2f} ({main.auc_low:.2f} to {main.auc_high:.2f})"]
    summaries = ["Mean", "Minimum", "ImageCLEF, mean", "ImageCLEF, minimum", "Lead of svm, in the mean"]
    assert [row[0] for row in others] == [TEXT, *summaries]
    header, svm, voting, *_ = rows_of(page, "#label-1 .by-model")
    assert svm[header.index("Specificity")].startswith(f"{main.specificity:.2f} (")
    assert voting[header.index("Lead of svm")].startswith(f"{lead.auc_difference:+.2f} (")
    assert "Sensitivity" not in rows_of(page, "#label-2 .by-model")[0]

    points = page.locator("#label-1 .roc .main").evaluate("line => [...line.points].map(({ x, y }) => [x, -y])")
    assert np.trapezoid(*np.transpose(points)[::-1] / 200) == pytest.approx(main.auc, abs=0.005)
    lines = page.locator("#label-1 .roc polyline")
    assert len(set(lines.evaluate_all("all => all.map(line => getComputedStyle(line).strokeDasharray)"))) == 4
    assert page.locator("#label-1 .calibration circle").count() == 6
    assert page.locator("#label-2 .roc h4").all_text_contents() == ["ROC: a", "ROC: b", f"ROC: {TEXT}"]

    assert rows_of(page, ".drivers") == [[TEXT, "62%"]]
    assert [row[0] for row in rows_of(page, "#label-1 .mistakes")[1:3]] == [worst, unreported]
    assert page.locator("#label-1 .mistakes a").get_attribute("href") == f"reports/{worst}.html"
    assert "shares of slices, not probabilities" in page.inner_text("#metrics")
    assert TEXT in page.inner_text("#methods")
    assert (page.locator("script").count(), page.locator(".caution").count()) == (2, 0)
    page.add_style_tag(content="main { width: 400px; margin: 0 }")
    assert page.evaluate("document.querySelector('main').scrollWidth") == 400


def test_one_model_on_one_class_shows_dashes_and_no_plot(show):
    page = show(cohort_page([], ModelResults(evaluation=evaluated({"TB": ("no", "yes")}, {"svm": 1}, count=1))))
    assert rows_of(page, "#comparison") == [["Label", "svm"], ["TB", "–"]]
    assert page.locator("figure, #methods, .drivers").count() == 0


def test_unusual_scans_come_first_and_can_be_picked_out(show):
    usual = Prediction({"TB": 0.5}, is_vote=True)
    rows = [CohortRow("a", "done", prediction=usual), CohortRow("b", "done", prediction=replace(usual, unusual=TEXT))]
    page = show(cohort_page(rows))
    assert page.locator("#table td.name > *").all_inner_texts() == ["b", f"Unlike the training scans: {TEXT}", "a"]
    assert page.inner_text("#table .group") == "Share of slices"
    page.dispatch_event("#counts [value=unusual]", "click")
    assert page.locator("#table tbody tr").count() == 1


@pytest.mark.parametrize(
    ("auc", "low", "lead_low", "said"),
    [(0.8, 0.7, 0.05, [True, False]), (0.8, 0.7, -0.05, [True, True]), (0.8, 0.45, 0, []), (0.6, 0.55, 0, [])],
)
def test_a_telling_scanner_is_named(evaluation, auc, low, lead_low, said):
    baseline = {"model": "acquisition-baseline", "label": "TB"}
    evaluation = changed(evaluation, "metrics", baseline, auc=auc, auc_low=low)
    evaluation = changed(evaluation, "differences", {"label": "TB"}, auc_difference_low=lead_low)
    cautions = lay_out_performance(evaluation, {}, by_site=False).cautions
    phrases = "alone predict TB (AUC 0.80).", "not clearly do better on TB."
    assert [phrase in caution for caution in cautions for phrase in phrases] == said


def test_a_pooled_auc_that_rests_on_the_sites_is_named(evaluation):
    evaluation = changed(evaluation, "metrics", {"label": "TB"}, auc=0.9, auc_within_folds=0.6)
    (caution,) = lay_out_performance(evaluation, {}, by_site=True).cautions
    assert "for TB (0.90 pooled, 0.60 within)." in caution
    assert not lay_out_performance(evaluation, {}, by_site=False).cautions
