"""Input past a stated limit is refused before it can fill the memory."""

import resource
from pathlib import Path

import numpy as np
import pandas as pd

from tests.fixtures import loans

CAP = 2 * 2**30
SUITE = loans.SUITE.replace("model.ubj", "'python:model.py:load'")
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12))
CASES = {
    "size": ("#" * 17_000_000, "at most 16,000,000 bytes"),
    "aliases": (LAUGHS, "with its aliases expanded"),
    "merges": (MERGES, "with its aliases expanded"),
    "long-alias": (f"name: [&a {'x' * 500_000}, {'*a,' * 10_000}]", "with its aliases expanded"),
    "recursion": ("a: &a [*a]", "nested 20 deep"),
    "nesting": ("a: " + "[" * 1000 + "]" * 1000, "at most 20 deep"),
    "constraints": (f"{SUITE}constraints: [{'a,' * 50_001}]", "at most 50000"),
    "deep-rule": (f"{SUITE}constraints: [{'debt*' * 1900}1 > 0]", "at most 100 deep"),
    "chained-rule": (f"{SUITE}constraints: [{'0 < (' * 40}debt{') < 1' * 40}]", "at most 10,000 operands"),
    "features": (SUITE.replace("reference.csv", "wide.csv"), "the limit is 50,000"),
    "levels": (SUITE.replace("reference.csv", "levels.parquet"), "may have 10,000 levels"),
    "segments": (SUITE.replace("flip_rate <= 0.20", "{check: flip_rate <= 0.2, by: loan}"), "at most 200 segments"),
}


def test_each_limit_is_held_under_a_memory_cap():
    loans.project()
    Path("model.py").write_text("def load():\n    return lambda rows: 1 - rows['income'] / 100\n")
    loans.table(2).join(pd.DataFrame(np.zeros((2, 50_000))).add_prefix("x")).to_csv("wide.csv", index=False)
    loans.table(20_000).eval("region = loan").to_parquet("levels.parquet")
    for name, (text, _) in CASES.items():
        Path(name).write_text(text)
    process = loans.start("run", *CASES, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)))
    refusals = [line for line in process.communicate()[0].splitlines() if line.startswith("riskcheck:")]
    assert process.returncode == 2, "\n".join(refusals)
    for refusal, (_, expected) in zip(refusals, CASES.values(), strict=True):
        assert expected in refusal
