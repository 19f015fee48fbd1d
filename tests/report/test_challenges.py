from tbdask.report.challenges import challenge_of

OF_2019 = ["LeftLungAffected", "RightLungAffected", "LungCapacityDecrease", "Calcification", "Pleurisy", "Caverns"]
OF_2020 = ["PleurisyLeft", "CavernsLeft", "LeftLungAffected", "RightLungAffected", "CavernsRight", "pleurisy_right"]


def binary(labels):
    return dict.fromkeys(labels, ("0", "1"))


def test_the_report_of_2019_leaves_out_severity():
    labels = [f"CTR_{label}" for label in OF_2019]
    name, pools = challenge_of(binary(["SVR_Severity", *labels]))
    assert (name, set(pools)) == ("ImageCLEF 2019", {(label,) for label in labels})


def test_the_report_of_2020_pools_its_sides():
    assert challenge_of(binary(OF_2020)) == (
        "ImageCLEF 2020",
        (
            ("LeftLungAffected", "RightLungAffected"),
            ("CavernsLeft", "CavernsRight"),
            ("PleurisyLeft", "pleurisy_right"),
        ),
    )


def test_a_part_of_a_task_is_no_task():
    assert challenge_of(binary(OF_2019[1:])) is None
    assert challenge_of(binary(OF_2019) | {"Caverns": ("0", "1", "2")}) is None
