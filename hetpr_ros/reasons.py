"""Why there is no pose: a text for people, and a code for programs. docs/methods.md lists the causes."""

CODES = {"": ""}  # by text


def _reason(code: str, text: str) -> str:
    CODES[text] = code
    return text


NO_STRUCTURE = _reason("no_structure", "no match: too little structure in view")
NO_CANDIDATE = _reason("no_candidate", "no match: the method found no candidate")
BELOW_THRESHOLD = _reason("below_threshold", "no match: score below the method's threshold")
LOW_OVERLAP = _reason("low_overlap", "no match: low overlap with the map")
CONTRADICTED = _reason("contradicted", "no match: the scan sees through the map's structure")
MOVED = _reason("moved", "no match: the anchor frame does not fit where its window does")
UNCONSTRAINED = _reason("unconstrained", "ambiguous: fits as well when slid or turned")
RIVALLED = _reason("rivalled", "ambiguous: another place fits as well")
