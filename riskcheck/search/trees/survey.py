"""What each option would do by itself to the local search's point."""

from typing import Any

from numpy import inf

from riskcheck.search.compiled import add, copy, kernel
from riskcheck.search.trees.boxes import side_of
from riskcheck.search.trees.flips import SAME_PRICE, Target, sure_lead
from riskcheck.search.trees.layout import GAP, Workspace, bears_on, open_choices


@kernel
def survey(work: Workspace, target: Target, way: int) -> float:
    """Returns the point's lead, and sets each option's gain to what it would add to that."""
    box = work.boxes[1]
    offset = work.boxes[0].options_end
    columns = len(work.sums)
    _walk_trees(work)
    margin = sure_lead(target, way, work.sums, work.scores)
    gain = 0.0
    for at in range(box.options_end + 1 - offset):
        differs = False
        for column in range(columns):
            differs |= work.changes[at, column] != 0
            work.sums[column] += work.changes[at, column]
            work.changes[at, column] = 0.0
        if differs:
            gain = sure_lead(target, way, work.sums, work.scores) - margin
        work.options[offset + at].gain = gain
    end = 0
    for index, choice in enumerate(open_choices(work, 1)):
        work.stances[index].front = end
        end = work.stances[index].front_end = _list_front(work, choice, end)
    work.task[0].work += (box.options_end - offset) * (columns + target.ways[way].end - target.ways[way].start) // 4
    return margin


@kernel
def _walk_trees(work: Workspace) -> None:
    """Fills `sums` and `changes`. In each tree, only the features on the point's own path can change anything."""
    links = work.links
    tests = work.tests
    options = work.options
    values = work.values
    offset = work.boxes[0].options_end
    visits = 0
    copy(work.folded[0], work.sums)
    for stance in work.stances:
        stance.surveyed = -1
    for tree in range(work.boxes[0].trees_end):
        span = work.tree_spans[tree]
        if not bears_on(span, work.read):
            continue
        node = own = links[tree]
        while own >= 0:
            own = links[own + 1 + tests[links[own]].near]
            visits += 1
        add(values[~own], work.sums)
        while node >= 0:
            feature = tests[links[node]].feature
            stance = work.stances[feature]
            choice = work.choices[stance.choice]
            is_new = stance.surveyed != tree
            stance.surveyed = tree
            at = choice.options
            values_end = choice.options_end - (options[choice.options_end - 1].cell == GAP)
            # One walk for each run of options that reach the same leaf.
            while is_new and at < choice.options_end and choice.options + 1 < choice.options_end:
                leaf = node
                end = max(values_end, at + 1)
                while leaf >= 0:
                    test = tests[links[leaf]]
                    side = test.near
                    if test.feature == feature:
                        side = side_of(test, options[at].cell, work.members)
                        if test.subset >= 0:
                            end = at + 1
                        elif not side:
                            end = min(end, max(test.split, at + 1))
                    leaf = links[leaf + 1 + side]
                    visits += 1
                for column in range(span.start, span.end):
                    change = values[~leaf, column] - values[~own, column]
                    work.changes[at - offset, column] += change
                    work.changes[end - offset, column] -= change
                at = end
            node = links[node + 1 + tests[links[node]].near]
    work.task[0].work += visits


@kernel
def _list_front(work: Workspace, choice: Any, end: int) -> int:
    """Lists the options that could improve on the best flip, and gain more or cost less than the last on the way."""
    limit = work.task[0].best * SAME_PRICE
    for step in (1, -1):
        at = choice.cheapest + min(step, 0)
        most = paid = -inf
        while choice.options <= at < choice.options_end:
            option = work.options[at]
            if (option.gain > most + 1e-12 or option.price < paid or option.cell == GAP) and option.price < limit:
                work.front[end] = at
                most = option.gain
                paid = option.price
                end += 1
            at += step
    return end
