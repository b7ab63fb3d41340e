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
UNCONFIRMED = _reason("unconfirmed", "searching: no pose leads its rivals yet")
BLIND = _reason("blind", "lost: the sensor sees next to nothing")
CARRIED = _reason("carried", "lost: the scan does not follow on from the last, as after a carry or a slip")
INTERRUPTED = _reason("interrupted", "lost: the stream of scans broke")
DRIFTED = _reason("drifted", "lost: too far without surfaces of the map that fix the position")
OUTVOTED = _reason("outvoted", "lost: another place fits as well by now")
OUT_OF_ORDER = _reason("out_of_order", "skipped: the scan is older than the one before")
