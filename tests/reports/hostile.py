"""A table and a model whose every name would act as markup, a mention or a formula if it were let."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

NAME = "</title><script>document.title='x'</script> @team #1"
AMOUNT = '<img src=x onerror="alert(1)"> | **b** $x$'
KIND = "=SUM(A1) `tick` ]]> {{ 7*7 }} [a](b) www.example.com"
NOISE = "bell\x07\x1b[31m\nline\u202e: #"
SEGMENT = "<b>@segment</b> _i_"
LEVELS = ["<i>no</i>", "- 'yes' & \"more\"", "null", "1e3: {x}"]
CLASSES = ["<u>bad</u> :smile:", "@good ~~x~~"]
SECRET = 7_654_000  # every amount starts with these digits


def table(rows=600):
    random, amount = np.random.default_rng(0), np.arange(rows) % 100
    return pd.DataFrame(
        {
            "key": [f"<a>secret-{n}</a>" for n in range(rows)],
            AMOUNT: SECRET + amount,
            KIND: random.choice(LEVELS, rows),
            NOISE: random.integers(0, 50, rows),
            SEGMENT: random.choice(["<s>east</s>", "@west|*x*"], rows),
            "label": np.where(amount < 50, *CLASSES),
        }
    )


def model():
    rows = table()
    encoder = make_column_transformer((OneHotEncoder(), [KIND]), remainder="passthrough")
    return make_pipeline(encoder, DecisionTreeClassifier()).fit(rows[[AMOUNT, KIND, NOISE]], rows["label"])
