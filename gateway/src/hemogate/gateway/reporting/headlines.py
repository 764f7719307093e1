"""A report's main figures in words, as the console shows them. They name no patient and no sample."""

from typing import NamedTuple


class Headline(NamedTuple):
    """`basis` is what the value rests on, such as "12 of 340"."""

    label: str
    value: str
    basis: str


class TopicHeadlines(NamedTuple):
    title: str
    # False where some of the topic's records are missing.
    complete: bool
    figures: list[Headline]


class Headlines(NamedTuple):
    laboratory: list[TopicHeadlines]
    dialysis: list[TopicHeadlines]
    complete: bool
    cautions: list[str]
    # Empty unless a critical value was never called.
    never_called: str
    # How to read the figures, or that there are none.
    note: str
