"""Whether the knapsack's picks flip. They often do, long before the search would reach them by splitting boxes."""

from riskcheck.search.compiled import add, combined, copy, merged
from riskcheck.search.trees.boxes import side_of
from riskcheck.search.trees.flips import Found, Target, keep_flip, sure_lead
from riskcheck.search.trees.layout import Workspace, open_choices
from riskcheck.search.trees.rises import rises_of

# A box's trees hold only for points below the limit, however their prices were rounded.
WELL_BELOW = 1 - 1e-9


@merged
def try_affordable(work: Workspace, depth: int, target: Target, way: int, found: Found, limit: float) -> None:
    """Keeps the box's affordable picks if they surely flip."""
    task = work.task[0]
    box = work.boxes[depth]
    price = box.settled
    for choice in open_choices(work, depth):
        option = work.options[choice.affordable]
        price = combined(task.additive, price, option.price)
        work.point[choice.feature] = option.cell
    if price < limit * WELL_BELOW:
        _add_up(work, depth)
        if sure_lead(target, way, work.sums, work.scores) > 0:
            keep_flip(work, found, price)


@merged
def _add_up(work: Workspace, depth: int) -> None:
    """Sets the sums to those of the point in hand."""
    box = work.boxes[depth]
    copy(work.folded[depth], work.sums)
    for rise in rises_of(work, depth):
        test = work.tests[rise.test]
        work.sums[rise.column] += rise.value * side_of(test, work.point[test.feature], work.members)
    visits = box.rises_end - box.rises
    for node in work.links[box.trees : box.trees_end]:
        while node >= 0:
            test = work.tests[work.links[node]]
            node = work.links[node + 1 + side_of(test, work.point[test.feature], work.members)]
            visits += 1
        add(work.values[~node], work.sums)
    work.task[0].work += visits // 2
