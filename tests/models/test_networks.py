"""Torch modules, perceptrons and linear models, as models and as differentiable networks."""

from copy import deepcopy

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.svm import LinearSVC
from torch import nn

from riskcheck.errors import InputError
from riskcheck.models.links import logistic
from tests.fixtures.audits import problem_for
from tests.fixtures.networks import Lambda, attack, continuous, linear, numbers, random_network

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TABLE = numbers(rows=8)
LOGITS = random_network(TABLE)


@pytest.fixture(scope="module")
def plain():
    return attack(continuous(LOGITS, TABLE))[1]


def gap(x, network):
    logits = network(x)
    return logits[:, 1] - logits[:, 0]


def assert_network_is_the_model(problem, atol=1e-5):
    rows = problem.victim.audit
    logits = problem.victim.network()(torch.tensor(rows))
    np.testing.assert_allclose(logistic(logits.numpy()), problem.victim.scores(rows), atol=atol)


def test_one_logit_is_the_second_class():
    victim = continuous(linear([[0, 0, 0]], [2]), TABLE).victim
    np.testing.assert_allclose(victim.scores(victim.audit[:1]), [[0.119, 0.881]], atol=1e-3)


def test_a_small_logit_is_not_taken_for_a_probability():
    victim = continuous(linear([[0.1, 0, 0]], [0.3]), TABLE).victim
    assert (victim.predict(victim.audit) == 1).all()


@pytest.mark.parametrize(
    "network",
    [
        nn.Sequential(LOGITS, nn.Softmax(1)),
        nn.Sequential(LOGITS, nn.LogSoftmax(-1)),
        Lambda(gap, LOGITS),
        Lambda(lambda x, net: torch.sigmoid(gap(x, net)), LOGITS),
        Lambda(lambda x, net: net(x).softmax(1)[:, 1], LOGITS),
        Lambda(lambda x, net: torch.stack([1 - (p := gap(x, net).sigmoid()), p], 1), LOGITS),
        Lambda(lambda x, net: (1000 * net(x)).softmax(1), LOGITS),
        deepcopy(LOGITS).double(),
    ],
    ids=["softmax", "log-softmax", "logit", "sigmoid", "one column", "stacked", "saturated", "float64"],
)
def test_every_form_of_output_gives_the_same_edits_and_bounds(network, plain):
    proposal, found = attack(continuous(network, TABLE))
    np.testing.assert_allclose(found, plain, rtol=0.01, atol=3e-4)
    assert (proposal.lower_bounds <= found).all() and np.median(proposal.lower_bounds / found) > 0.9


def test_labels_get_a_search_without_gradients_and_no_cut_off(plain):
    network = Lambda(lambda x, net: net(x).argmax(1), LOGITS)
    proposal, found = attack(continuous(network, TABLE))
    assert proposal.lower_bounds is None and np.median(found / plain) < 1.2
    with pytest.raises(InputError, match="only labels"):
        continuous(network, TABLE, spec={"threshold": {1: 0.2}})


@pytest.mark.parametrize(
    ("network", "output", "message"),
    [
        (LOGITS, "probabilities", "set `output: logits`"),
        (Lambda(lambda x, net: gap(x, net).sigmoid(), LOGITS), "logits", "stays within 0 and 1"),
        (Lambda(lambda x, net: nn.functional.logsigmoid(gap(x, net)), LOGITS), None, "never positive"),
        (Lambda(lambda x, net: (net(x), x), LOGITS), None, "one tensor; found a tuple"),
        (linear([[1, 1]], [0]), None, "does not fit the table"),
    ],
)
def test_a_module_that_cannot_be_read_is_bad_input(network, output, message):
    with pytest.raises(InputError, match=message):
        continuous(network, TABLE, spec={"output": output})


def test_a_gap_without_an_imputer_is_bad_input():
    with pytest.raises(InputError, match="Add an imputer"):
        continuous(LOGITS, TABLE.mask(TABLE > 0.8))


def in_training():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, 9), nn.BatchNorm1d(9), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(9, 2))
    for _ in range(20):
        network(torch.randn(32, 3) + 0.3)
    return network


def exported(network):
    return torch.export.export(network, (torch.ones(2, 3),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)).module()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("pack", [lambda network: network, exported, torch.jit.script], ids=["live", "pt2", "script"])
def test_a_module_in_training_mode_is_audited_in_evaluation_mode_and_left_alone(pack):
    network, expected = pack(in_training()), in_training().eval()(torch.tensor(TABLE.to_numpy("float32")))
    state = deepcopy(network.state_dict())
    problem = continuous(network, TABLE)
    proposal, found = attack(problem)
    np.testing.assert_allclose(problem.victim.scores(problem.victim.audit), expected.softmax(1).detach(), atol=1e-6)
    assert np.median(proposal.lower_bounds / found) > 0.9
    assert network.training and all(p.requires_grad and p.grad is None for p in network.parameters())
    assert all(torch.equal(value, network.state_dict()[name]) for name, value in state.items())


def test_a_model_survives_pickling():
    victim = continuous(LOGITS, TABLE).victim
    assert np.array_equal(
        cloudpickle.loads(cloudpickle.dumps(victim)).scores(victim.audit), victim.scores(victim.audit)
    )


def test_inputs_keep_their_order_among_dummies_and_context_columns():
    table = pd.DataFrame({"limit": [9, 9], "rent": [0, 1], "b": [1, 2], "own": [1, 0], "a": [3, 5]})
    features = {
        "b": {"type": "integer", "change": "never"},
        "home": {"type": "category", "one_hot": ["own", "rent"], "importance": 0.1},
        "a": {"type": "integer", "min": 0, "max": 20, "scale": 10},
    }
    spec, network = {"inputs": ["a", "own", "b", "rent"]}, linear([[1, 0, -1, 4]], [-10.5])
    problem = problem_for(network, table, spec=spec, features=features, constraints=["a <= limit"])
    assert_network_is_the_model(problem)
    edits = problem.space.decode(attack(problem)[0].rows, spec["inputs"])
    assert edits.to_numpy().tolist() == [[8, 0, 1, 1], [9, 0, 2, 1]]


def hooked():
    network = random_network(TABLE)
    network[1].register_forward_hook(lambda _, __, output: 2 * output + 0.1)
    return network


FIRST, SECOND = random_network(TABLE, (), classes=3), random_network(TABLE, (6,), seed=1)


@pytest.mark.parametrize(
    "network",
    [
        Lambda(lambda x, last, first: last(first(x).relu()), SECOND, FIRST),
        Lambda(lambda x, first, last: last(x + first(x).relu()), FIRST, SECOND),
        Lambda(lambda x, first, last: last(torch.cat([x[:, [2, 0]], first(x)[:, :1].relu()], 1)), FIRST, SECOND),
        Lambda(lambda x, last: last((1 - x) / torch.tensor([1.0, 2.0, 3.0]) - 0.5), SECOND),
        random_network(TABLE, activation=lambda: nn.LeakyReLU(0.2)),
        hooked(),
    ],
    ids=["children out of order", "residual", "joined", "scaled", "leaky", "hook"],
)
def test_layers_are_read_from_what_forward_does(network):
    proposal, found = attack(continuous(network, TABLE))
    assert (proposal.lower_bounds <= found).all() and np.median(proposal.lower_bounds / found) > 0.9


def fills_another_tensor(x, network):
    other = torch.zeros(x.shape)
    other[:, :2] = x[:, :2]
    return network(other + x)


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        (random_network(TABLE, activation=nn.Softsign), "divides by a value"),
        (Lambda(lambda x, net: net(x.sin()), LOGITS), "it uses `sin`"),
        (Lambda(lambda x, net: net(x) if x.sum() != 77 else -net(x), LOGITS), "mixes the rows"),
        (Lambda(lambda x, net: net(x) + torch.tensor(x.detach().numpy()[:, :2] == 0.25), LOGITS), "cannot be traced"),
        (Lambda(fills_another_tensor, LOGITS), "in place"),
        (Lambda(lambda x, net: net(x) * (2 if len(x) == 11 else 1), LOGITS), "differs from its own predictions"),
    ],
)
def test_other_architectures_get_a_search_and_a_reason(network, reason):
    proposal, found = attack(continuous(network, TABLE))
    assert np.isfinite(found).all() and proposal.lower_bounds is None and reason in proposal.method


def loans(classes):
    table = numbers(rows=200, width=2).assign(home=np.resize(["own", "rent", "free"], 200))
    score = table["x0"] + table["x1"] ** 2 + 0.4 * (table["home"] == "own")
    return table, pd.qcut(score, classes, labels=False)


def encoder(numeric):
    return make_column_transformer((numeric, ["x0", "x1"]), (OneHotEncoder(), ["home"]), sparse_threshold=0)


@pytest.mark.parametrize(("classes", "activation"), [(2, "relu"), (3, "relu"), (2, "tanh")])
def test_a_perceptron_in_a_pipeline_is_a_network(classes, activation):
    table, labels = loans(classes)
    mlp = MLPClassifier((10,), activation=activation, max_iter=60, learning_rate_init=0.03, random_state=0)
    problem = problem_for(make_pipeline(encoder(StandardScaler()), mlp).fit(table, labels), table, goal="any")[:10]
    assert_network_is_the_model(problem)
    proposal, found = attack(problem)
    assert np.isfinite(found).all()
    assert np.median(proposal.lower_bounds / found) > 0.9


def test_a_perceptron_reads_a_level_as_its_value():
    table, labels = loans(2)
    table = table.assign(home=table["home"].map({"own": 5, "rent": 2, "free": 3}))
    mlp = MLPClassifier((10,), max_iter=60, learning_rate_init=0.03, random_state=0).fit(table, labels)
    problem = problem_for(mlp, table, features={"home": {"type": "category"}}, goal="any")[:5]
    assert_network_is_the_model(problem)
    proposal, found = attack(problem)
    assert (proposal.lower_bounds <= found).all() and np.median(proposal.lower_bounds / found) > 0.9


@pytest.mark.parametrize("step", [QuantileTransformer(n_quantiles=200), StandardScaler(copy=False)])
def test_a_jagged_or_an_in_place_step_keeps_the_bounds(step):
    table, labels = loans(2)
    mlp = MLPClassifier((10,), max_iter=60, learning_rate_init=0.03, random_state=0)
    steps = make_column_transformer((step, ["x0"]), ("passthrough", ["x1"]))
    model = make_pipeline(steps, mlp).fit(table[["x0", "x1"]].copy(), labels)
    proposal, found = attack(problem_for(model, table, goal="any")[:5])
    assert (proposal.lower_bounds <= found).all() and np.median(proposal.lower_bounds / found) > 0.7


def test_a_sigmoid_for_each_class_is_not_cut_as_logits():
    with pytest.raises(InputError, match="cannot tell what the model returns"):
        continuous(nn.Sequential(LOGITS, nn.Sigmoid()), TABLE, spec={"threshold": {1: 0.2}})


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (FunctionTransformer(np.sinh), "sampling. No proof is claimed"),
        (KBinsDiscretizer(4, encode="ordinal", strategy="uniform"), "its gradients mislead for `x0`"),
        (PCA(), "No proof is claimed"),
    ],
)
def test_awkward_preprocessing_is_still_searched(step, said):
    table, labels = loans(2)
    mlp = MLPClassifier((10,), max_iter=60, learning_rate_init=0.03, random_state=0)
    proposal, found = attack(problem_for(make_pipeline(encoder(step), mlp).fit(table, labels), table, goal="any")[:3])
    assert np.isfinite(found).all() and said in proposal.method


@pytest.mark.parametrize(("head", "classes"), [(LogisticRegression(), 2), (LogisticRegression(), 3), (LinearSVC(), 2)])
def test_a_linear_model_gives_its_own_gradients(head, classes):
    table, labels = loans(classes)
    problem = problem_for(make_pipeline(encoder(StandardScaler()), head).fit(table, labels), table, goal="any")
    assert_network_is_the_model(problem)
    rows = torch.tensor(problem.rows, requires_grad=True)
    logits = problem.victim.network()(rows)
    (logits[:, 1] - logits[:, 0]).sum().backward()
    weights = head.coef_[0] if classes == 2 else head.coef_[1] - head.coef_[0]
    np.testing.assert_allclose(rows.grad[:, 0], weights[0] / table["x0"].std(ddof=0), rtol=1e-4)


def test_a_suite_that_lists_two_inputs_out_of_order_feeds_all_ten_in_training_order():
    table = numbers(width=10)
    network, features = random_network(table), {"x7": {"change": "never"}, "x2": {"change": "increase"}}
    victim = problem_for(network, table.assign(key=range(20)), features=features, data={"id": "key"}).victim
    expected = network(torch.tensor(table.to_numpy("float32"))).softmax(1).detach()
    np.testing.assert_allclose(victim.scores(victim.audit), expected, atol=1e-6)


@pytest.mark.parametrize("sentinel", [0, 20])
def test_a_value_that_an_imputer_takes_for_a_gap_is_found_and_not_proved_away(sentinel):
    table = pd.DataFrame({"x": [10, 12, 0, 20]})
    imputer = SimpleImputer(missing_values=sentinel, strategy="constant", fill_value=100).fit(table)
    features = {"x": {"type": "integer", "min": 0, "max": 20, "step": 1, "scale": 10}}
    problem = problem_for(make_pipeline(imputer, linear([[1]], [-50])), table, features=features, budget=1.5)[:2]
    proposal, found = attack(problem)
    assert proposal.rows.ravel().tolist() == [sentinel] * 2 and (proposal.lower_bounds <= found).all()


def test_units_do_not_matter(plain):
    features = {"*": {"type": "number", "step": 0, "min": -1e7, "max": 1e7, "scale": 1e6}}
    proposal, found = attack(continuous(Lambda(lambda x, net: net(x / 1e6), LOGITS), TABLE * 1e6, features=features))
    np.testing.assert_allclose(found, plain, rtol=0.01)
    assert np.median(proposal.lower_bounds / found) > 0.9
