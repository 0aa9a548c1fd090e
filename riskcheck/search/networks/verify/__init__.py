"""Proving that a network has no flip near a row. Read the modules in this order:

- `support` says which moves a threat allows, and `neighbourhood` encloses a row's legal edits in such moves;
- `units` encloses each activation between lines, and `ellipsoid` the first layer as a whole;
- `dual` bounds a unit from above, and lists the published work that the method follows;
- `tightening` narrows the units' limits by such bounds, and `relaxation` holds all this together;
- `unrolling` states a network's layers in that form;
- `branching` divides the edits, where `splitting` says, until every part is shown to hold no flip;
- `climbing` looks for a flip where rounding defeats the proof;
- `bounds` chooses the radii to try.

The network's own float32 rounding is bounded rigorously, in `models/networks/layers.py`. The proof is worked in
float64 without directed rounding, and relies on the spare part of that module's ROUNDOFF to absorb its own errors.
"""
