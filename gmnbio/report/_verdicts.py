"""The verdicts in plain words, for the pages and the command line."""

VERDICTS = {
    "ordered": "The {samples} follow a sequence, more clearly than data without one would.",
    "weak": "The evidence for a sequence is weak. Confirm this order before relying on it.",
    "none": "No sequence was found. Data without one give orders as good as this, so do not interpret it.",
    "untested": "This method does not test whether the {samples} follow a sequence at all.",
}


def verdict_sentence(verdict: str, samples: str = "samples") -> str:
    """Put a verdict in plain words.

    Parameters
    ----------
    verdict
        As in ``uns["gmn"]["verdict"]``.
    samples
        What to call the samples.

    Returns
    -------
    A sentence or two.

    Examples
    --------
    >>> from gmnbio.report import verdict_sentence
    >>> verdict_sentence("ordered", "stars")
    'The stars follow a sequence, more clearly than data without one would.'
    """
    return VERDICTS[verdict].format(samples=samples)
