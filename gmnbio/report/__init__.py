"""Self-contained HTML pages: one for each dataset, and an index across them."""

from gmnbio.report._index import write_index
from gmnbio.report._page import write_report
from gmnbio.report._provenance import provenance
from gmnbio.report._verdicts import verdict_sentence

__all__ = ["provenance", "verdict_sentence", "write_index", "write_report"]
