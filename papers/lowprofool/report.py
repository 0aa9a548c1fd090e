"""Table 1 and Figures 2 and 3 as text, beside the published values."""

from collections.abc import Mapping

import pandas as pd

COLUMNS = {
    "SR": "success_rate",
    "Mean": "mean_norm",
    "WMean": "mean_perceptibility",
    "MD0": "neighbour_distance",
    "WMD0": "weighted_neighbour_distance",
}
ATTACKS = ("lowprofool", "deepfool", "fgsm", "minimal")

PUBLISHED = pd.DataFrame(
    [
        ("german", "lowprofool", 0.94, 0.344, 0.039, 0.49, 0.091),
        ("german", "deepfool", 1.0, 0.21, 0.076, 0.485, 0.089),
        ("german", "fgsm", 0.192, 19.69, 5.683, 0.477, 0.085),
        ("default", "lowprofool", 0.856, 0.061, 0.002, 0.199, 0.034),
        ("default", "deepfool", 0.996, 0.023, 0.005, 0.198, 0.036),
        ("default", "fgsm", 0.588, 1.122, 0.245, 0.207, 0.035),
        ("australian", "lowprofool", 0.968, 0.710, 0.21, 0.374, 0.055),
        ("australian", "deepfool", 1.0, 0.50, 0.263, 0.375, 0.055),
        ("australian", "fgsm", 0.0, None, None, None, None),
        ("lending", "lowprofool", 0.944, 0.124, 0.014, 0.659, 0.062),
        ("lending", "deepfool", 0.996, 0.107, 0.024, 0.66, 0.062),
        ("lending", "fgsm", 0.0, None, None, None, None),
    ],
    columns=["data", "attack", *COLUMNS],
).set_index(["data", "attack"])


def report(metrics: Mapping[str, Mapping[str, float | None]]) -> str:
    """`metrics` holds each data set's audit metrics."""
    index = pd.MultiIndex.from_product([list(metrics), ATTACKS], names=PUBLISHED.index.names)
    values = [[metrics[data][f"{attack}.{name}"] for name in COLUMNS.values()] for data, attack in index]
    ours, paper = pd.DataFrame(values, index, list(COLUMNS), float), PUBLISHED.reindex(index)
    table = ours.map(_number) + paper.map(lambda value: "" if pd.isna(value) else f" ({value:g})")

    def figure(title: str, *ratios: tuple[str, str, str, str]) -> str:
        lines = [title]
        for data in metrics:
            for attack, above, baseline, below in ratios:
                label = above if above == below else f"{above} / {below}"
                for source, frame in ("measured", ours), ("published", paper):
                    ratio = frame.loc[(data, attack), above] / frame.loc[(data, baseline), below]
                    if pd.notna(ratio):
                        bar = "#" * round(min(10 * ratio, 60))
                        lines.append(f"{data:<11}{attack:<11}{label:<13}{source:<10}{ratio:5.2f} {bar}")
        return "\n".join(lines)

    return "\n\n".join(
        [
            f"Table 1: measured (published)\n{table.to_string()}",
            figure(
                "Figure 2: the edit's size over the distance to the nearest neighbour",
                ("lowprofool", "Mean", "lowprofool", "MD0"),
                ("lowprofool", "WMean", "lowprofool", "WMD0"),
            ),
            figure(
                "Figure 3: success and perceptibility over DeepFool's",
                ("lowprofool", "SR", "deepfool", "SR"),
                ("lowprofool", "WMean", "deepfool", "WMean"),
                ("minimal", "WMean", "deepfool", "WMean"),
            ),
        ]
    )


def _number(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:#.3g}"
