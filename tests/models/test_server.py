"""A deployed scoring server: MLflow's own, and small ones that misbehave. All are on loopback."""

import json
import os
import sys
import threading
import time
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

import riskcheck
from riskcheck.cli import main
from riskcheck.errors import AuditError, InputError
from riskcheck.models import server as client
from riskcheck.runner.inputs import prepare
from riskcheck.testing.problems import brute_force
from tests.fixtures.audits import audited, problem_for, suite
from tests.fixtures.releases import since
from tests.fixtures.servers import serving

TABLE = pd.DataFrame({"income": np.arange(100), "debt": np.arange(100) * 37 % 100})
SECRET = "s3cret-key"


def approval(frame):
    """A blank debt is approved."""
    return ((frame["income"] >= 60) | frame["debt"].isna()).astype(int)


def answer(frame):
    return 200, {"predictions": approval(frame).tolist()}


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr(client, "BACKOFF_SECONDS", (0.01, 0.02))
    for name in ("USERNAME", "PASSWORD", "TOKEN"):
        monkeypatch.delenv(f"RISKCHECK_SCORING_{name}", raising=False)


@pytest.fixture
def serve():
    """Starts a server whose `reply(frame)` gives a status, a body and perhaps headers; None drops the connection."""
    started = []

    def start(reply=answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                frame = pd.DataFrame(
                    **json.loads(self.rfile.read(int(self.headers["Content-Length"])))["dataframe_split"]
                )
                server.sizes.append(len(frame))
                server.keys.add(self.headers["Authorization"])
                if replied := reply(frame):
                    status, body, *headers = replied
                    with suppress(OSError):
                        self.send_response(status)
                        for header in headers:
                            self.send_header(*header)
                        self.end_headers()
                        self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.sizes, server.keys = [], set()
        server.uri = f"http://127.0.0.1:{server.server_port}/invocations"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


def in_turn(*replies):
    remaining = iter(replies)
    return lambda frame: next(remaining, answer)(frame)


@since("mlflow", "3")
def test_mlflows_own_server_is_audited_as_the_model_itself():
    table = TABLE.assign(debt=TABLE["debt"].mask(TABLE["income"] % 10 == 0))
    model = XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1).fit(table, approval(table))
    mlflow.xgboost.save_model(model, "saved", pip_requirements=[])
    command = "mlflow models serve -m saved --env-manager local --host 127.0.0.1"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with serving(*command.split(), PATH=path) as (address, _):
        rows = table.loc[[45, 52, 57, 59]]
        result = audited(f"{address}/invocations", rows, table, effort=0.25)
        with pytest.raises(InputError, match=r"does not fit the table.*status 400"):
            problem_for(f"{address}/invocations", table.assign(extra="word"))
    least = brute_force(problem_for(model, rows, table))
    np.testing.assert_allclose(result.rows["perceptibility"], least)
    assert result.metrics["flip_rate"] == np.mean(least <= 0.1) == 0.75
    # With no signature, it would refuse a column of nothing but nulls, though it approves a blank.
    assert {field.name: field.flips_blank for field in result.fields}["debt"] == 1
    assert (result.model.kind, "model" in result.hashes) == ("scoring server", False)


@pytest.mark.parametrize("shape", [lambda p: p, lambda p: [1 - p, p], lambda p: {"no": 1 - p, "yes": p}])
def test_values_travel_exactly_and_scores_come_in_any_shape(serve, shape):
    table = pd.DataFrame({"share": np.random.default_rng(0).random(40), "word": list("ab") * 20})
    server = serve(lambda frame: (200, {"predictions": [shape(each) for each in frame["share"]]}))
    victim = problem_for(server.uri, table, goal="any").victim
    assert victim.scores(victim.audit)[:, 1].tolist() == table["share"].tolist()


def test_scores_are_read_by_their_names_in_whatever_order_they_come(serve):
    def likeliest_first(frame):
        chances = [{"no": 0.9 - 0.8 * each, "yes": 0.1 + 0.8 * each} for each in approval(frame)]
        return 200, {"predictions": [dict(sorted(own.items(), key=lambda pair: -pair[1])) for own in chances]}

    victim = problem_for(serve(likeliest_first).uri, TABLE, goal="yes").victim
    assert [victim.classes[victim.predict(victim.audit[[row]])[0]] for row in (0, 99)] == ["no", "yes"]


def test_transient_faults_are_retried_and_counted(serve):
    server = serve(in_turn(lambda _: (503, {}), lambda _: None, answer, lambda _: (429, {}, ("Retry-After", "1"))))
    start = time.monotonic()
    problem = problem_for(server.uri, TABLE)
    assert time.monotonic() - start >= 1
    assert (len(problem), problem.victim.all_queries) == (60, 500)
    assert server.sizes == [100] * 5


@pytest.mark.parametrize(
    ("reply", "message", "tries"),
    [
        (lambda _: (500, {}), "failed 3 times in a row, the last time with status 500", 3),
        (lambda _: None, "connection", 3),
        (lambda _: time.sleep(3), "`timeout` of 0.5 s", 3),
        (lambda _: (401, {}), "status 401. Set RISKCHECK_SCORING_TOKEN", 1),
        (lambda _: (200, "<html>"), "JSON list of `predictions`", 1),
        (lambda _: (200, {"predictions": [0]}), "one for each of 100 rows", 1),
    ],
)
def test_a_failure_ends_the_audit(serve, reply, message, tries):
    server = serve(reply)
    with pytest.raises(AuditError, match=message):
        problem_for(server.uri, TABLE, spec={"timeout": 0.5 if "timeout" in message else None})
    assert len(server.sizes) == tries


def test_requests_shrink_to_what_the_server_takes(serve):
    server = serve(lambda frame: (413, {}) if len(frame) > 30 else answer(frame))
    assert problem_for(server.uri, TABLE).positions.tolist() == list(range(60))
    assert server.sizes == [100, 50, *[25] * 8]


@pytest.mark.parametrize(("status", "verdict"), [(200, "inconclusive"), (400, "pass"), (503, None), (403, None)])
def test_only_a_refusal_of_a_blank_is_no_flip(serve, status, verdict):
    server = serve(lambda f: (status if f["debt"][f["income"] < 10].isna().any() else 200, answer(f)[1]))
    reference = TABLE.assign(debt=TABLE["debt"].mask(TABLE["income"] == 99))
    keys = {"effort": 0.25, "budget": 0.05, "gates": ["flip_rate <= 0.5"]}
    if verdict:
        assert audited(server.uri, TABLE[:8], reference, **keys).verdict == verdict
    else:
        with pytest.raises(AuditError, match=f"status {status}"):
            audited(server.uri, TABLE[:8], reference, **keys)


def test_the_cap_holds_at_the_server_with_its_retries(serve):
    server = serve(lambda frame: (503, {}) if len(server.sizes) % 3 == 0 else answer(frame))
    result = audited(server.uri, TABLE[52:60], TABLE, spec={"max_queries": 3000})
    assert sum(result.queries.values()) <= 3000 >= sum(server.sizes)
    assert result.verdict == "fail"


@pytest.mark.parametrize(
    ("user", "variables", "sent"),
    [
        ("ann:a%2Fb@", {"TOKEN": "t"}, "Basic " + b64encode(b"ann:a/b").decode()),
        ("", {"USERNAME": "bo", "PASSWORD": "c", "TOKEN": "t"}, "Basic " + b64encode(b"bo:c").decode()),
        ("", {"TOKEN": "t\n"}, "Bearer t"),
        ("", {}, None),
    ],
)
def test_credentials_come_from_the_uri_or_its_own_variables(serve, monkeypatch, user, variables, sent):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "meant for the tracking server alone")
    for name, value in variables.items():
        monkeypatch.setenv(f"RISKCHECK_SCORING_{name}", value)
    server = serve()
    problem_for(server.uri.replace("//", f"//{user}"), TABLE)
    assert server.keys == {sent}


def test_a_redirect_is_not_followed(serve):
    other = serve()
    server = serve(lambda _: (307, {}, ("Location", other.uri)))
    with pytest.raises(AuditError, match="give the final address"):
        problem_for(server.uri.replace("//", f"//ann:{SECRET}@"), TABLE)
    assert not other.sizes


@pytest.mark.parametrize("form", ["//ann:{}@HOST", "//ann:{} x@HOST", "//HOST?key={}"])
@pytest.mark.parametrize("reply", [lambda _: None, lambda _: (400, {"message": f"{SECRET} x is a bad key"})])
def test_no_message_holds_credentials(serve, form, reply):
    uri = "http:" + form.format(SECRET).replace("HOST", serve(reply).uri.removeprefix("http://"))
    with pytest.raises((AuditError, InputError)) as raised:
        problem_for(uri, TABLE)
    assert SECRET not in f"{raised.value} {raised.value.__cause__}"


@pytest.mark.parametrize("model", [{"uri": "http://ann:{}/x@HOST"}, "http://ann:{}@HOST"])
def test_nor_does_one_about_a_malformed_suite(serve, model):
    model = json.loads(json.dumps(model).replace("{}", SECRET).replace("HOST", serve().uri.removeprefix("http://")))
    with pytest.raises(InputError, match="expected") as raised:
        prepare(suite(model=model), audit=TABLE, reference=TABLE)
    assert SECRET not in str(raised.value)


def test_nothing_stored_holds_credentials_and_verify_asks_only_a_named_server(serve, capsys):
    server = serve()
    TABLE.to_csv("table.csv", index=False)
    uri = server.uri.replace("//", f"//ann:{SECRET}@") + f"?key={SECRET}"
    data = {"reference": "table.csv", "audit": "table.csv", "max_rows": 5}
    result = riskcheck.audit(suite(model={"uri": uri}, data=data, effort=0.25), out="out", progress=True)
    stored = [file.read_bytes() for file in Path("out").iterdir()]
    logged = str(mlflow.MlflowClient().get_run(result.run_id))
    assert not any(SECRET.encode() in each for each in [*stored, logged.encode(), str(capsys.readouterr()).encode()])
    assert result.suite["model"]["uri"] == f"{server.uri}?***"
    server.sizes.clear()
    assert main(["verify", "out", "--trust-pickle"]) == 2
    assert not server.sizes
    assert main(["verify", "out", "--model", uri]) == 0
