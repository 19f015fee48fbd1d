from tbdask.job import Job
from tbdask.pipeline.plan import make_plan
from tbdask.pipeline.progress import Reporter
from tbdask.pipeline.roster import enrol
from tbdask.store.folder import OutputFolder
from tests.pipeline.cohorts import write_cohort


def test_a_table_of_patients_is_joined_through_the_manifest(tmp_path, capsys):
    write_cohort(tmp_path, 3)
    manifest, table = tmp_path / "manifest.csv", tmp_path / "labels.csv"
    manifest.write_text("path,patient,visit\nscans/s0.nii.gz,P,week 8\nscans/s1.nii.gz,P,BL\nscans/s2.nii.gz,Q,BL\n")
    table.write_text("subject,timepoint,Age,Cavity\nP,baseline,30,yes\nP,8 weeks,30,no\nQ,baseline,41,no\n")
    folder, job = OutputFolder.open_or_new(tmp_path / "out"), Job.load(labels=table, targets="Cavity", clinical="age")
    plan = make_plan(manifest, folder, job, Reporter(), prune=False)
    assert plan.labels.targets["Cavity"].to_dict() == {"s0": "no", "s1": "yes", "s2": "no"}
    assert "Clinical columns: Age. The default model uses them" in capsys.readouterr().err
    assert enrol(folder, plan.roster, prune=False) == ["3 scans of 2 patients."]
