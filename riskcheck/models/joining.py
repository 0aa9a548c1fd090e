"""Several structures as one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from riskcheck.models.structure import Additive, Ensemble, Link, Term


def side_by_side(members: Sequence[Ensemble | Additive], signs: np.ndarray, link: Link) -> Ensemble | Additive:
    """Each member's one sum, times its sign, becomes a sum of the whole. The last member has every feature."""
    last = members[-1]
    members = [_padded(member, len(last.edges if isinstance(last, Ensemble) else last.terms)) for member in members]
    places = np.diag(signs)
    base = signs * np.concatenate([member.base for member in members])
    forests = []
    linear = {}
    for index, member in enumerate(members):
        if isinstance(member, Ensemble):
            forests.append(replace(member, values=member.values * places[index]))
        else:
            linear[index] = member.terms
    terms = [_joined_term(own, signs, list(linear)) for own in zip(*linear.values(), strict=True)]
    if not forests:
        return Additive(terms, base, link)
    edges = [reduce(np.union1d, own) for own in zip(*(forest.edges for forest in forests), strict=True)]
    if terms:
        edges = [np.union1d(own, term.edges) for own, term in zip(edges, terms, strict=True)]
    return replace(together([on_edges(forest, edges) for forest in forests]), base=base, link=link, terms=tuple(terms))


def _padded(member: Ensemble | Additive, width: int) -> Ensemble | Additive:
    """With the hidden features that only later members read."""
    if isinstance(member, Ensemble):
        return replace(member, edges=member.edges + [np.empty(0)] * (width - len(member.edges)))
    return replace(member, terms=member.terms + [Term(np.empty(0), _nothing, True)] * (width - len(member.terms)))


def _nothing(values: np.ndarray) -> np.ndarray:
    return np.zeros((*values.shape, 1))


def on_edges(ensemble: Ensemble, edges: list[np.ndarray]) -> Ensemble:
    """The same trees over finer cells. `edges` must include the ensemble's own."""
    cut = ensemble.cut.copy()
    subset = ensemble.subset.copy()
    members = [np.empty(0, bool)]
    for feature, (old, new) in enumerate(zip(ensemble.edges, edges, strict=True)):
        own = ensemble.feature == feature
        new_cuts = np.concatenate([[0], np.searchsorted(new, old) + 1, [len(new) + 1]])
        cut[own] = new_cuts[cut[own]]
        named = own & (subset >= 0)
        starts, which = np.unique(subset[named], return_inverse=True)
        old_cells = np.append(0, np.searchsorted(old, new, side="right"))
        subset[named] = sum(map(len, members)) + which * len(old_cells)
        members.append(ensemble.members[starts[:, None] + old_cells].ravel())
    return replace(ensemble, edges=edges, cut=cut, subset=subset, members=np.concatenate(members))


def together(ensembles: Sequence[Ensemble]) -> Ensemble:
    """The trees of ensembles that have the same edges and sums. All else is the first one's."""
    parts = []
    nodes = members = 0
    for each in ensembles:
        roots, left, right = (_shifted(links, nodes) for links in (each.roots, each.left, each.right))
        parts.append(replace(each, roots=roots, left=left, right=right, subset=_shifted(each.subset, members)))
        nodes += len(each.feature)
        members += len(each.members)
    names = ("roots", "members", "feature", "left", "right", "cut", "subset", "missing_left", "values")
    arrays: dict = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return replace(ensembles[0], **arrays)


def _shifted(indices: np.ndarray, offset: int) -> np.ndarray:
    return np.where(indices < 0, indices, indices + offset).astype(np.int32)


def _joined_term(terms: Sequence[Term], signs: np.ndarray, places: list[int]) -> Term:
    edges = reduce(np.union1d, (term.edges for term in terms))
    return Term(edges, partial(_gains, terms, signs, places), all(term.affine for term in terms))


def _gains(terms: Sequence[Term], signs: np.ndarray, places: list[int], values: np.ndarray) -> np.ndarray:
    gains = np.zeros((*values.shape, len(signs)))
    gains[..., places] = np.concatenate([term.function(values) for term in terms], axis=-1)
    return gains * signs
