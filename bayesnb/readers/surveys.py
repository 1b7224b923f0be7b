"""The rows that survey tools put under the column names: items, questions and import ids."""

from collections import Counter
from itertools import zip_longest

from bayesnb.readers.normalise import MISSING_AMONG_NUMBERS
from bayesnb.readers.numbers import is_value

# SurveyMonkey writes these under a question that has no items.
_NO_ITEM = ("Response", "Open-Ended Response")
_MIN_QUESTIONS = 3


def are_import_ids(cells: list[str]) -> bool:
    """Recognise the third row of an export from Qualtrics."""
    filled = [cell for cell in cells if cell.strip()]
    return 2 * sum(cell.lstrip().startswith('{"ImportId"') for cell in filled) > len(filled)


def are_questions(cells: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row under the names describes the columns, and is none of the rows `below`.

    It holds no number, date or recurring level, and has words in columns that hold only those.
    """
    out_of_place = 0
    for cell, column in zip(cells, zip_longest(*below, fillvalue=""), strict=False):
        cell = cell.strip()
        answers = [text for other in column if (text := other.strip()) not in MISSING_AMONG_NUMBERS]
        if cell in MISSING_AMONG_NUMBERS:
            continue
        if is_value(cell) or cell.casefold() in map(str.casefold, answers):
            return False
        is_numeric = 2 * sum(map(is_value, answers)) > len(answers)
        has_levels = 0 < 4 * len(set(answers)) <= len(answers)
        if is_numeric or has_levels:
            out_of_place += 1
    is_asked = out_of_place > 0 and any(cell.strip().endswith("?") for cell in cells)
    return out_of_place >= _MIN_QUESTIONS or (is_asked and out_of_place == len(cells))


def joined_names(
    questions: list[str], items: list[str], below: list[list[str]]
) -> list[str] | None:
    """The column names, if two rows share the work of naming the columns of the rows `below`.

    A question stands over the first of its columns, and the items of a grid stand under it.
    """
    pairs = [(q.strip(), item.strip()) for q, item in zip_longest(questions, items, fillvalue="")]
    if any(is_value(question) for question, _ in pairs) or not below:
        return None
    has_values = any(is_value(item) for _, item in pairs)
    answers = {cell.strip() for row in below for cell in row}
    is_marked = any(q and item in _NO_ITEM and item not in answers for q, item in pairs)
    has_lone_question = any(question and not item for question, item in pairs[1:])
    lone_items = [item for question, item in pairs if item and not question]
    complement = has_lone_question and lone_items and answers.isdisjoint(lone_items)
    if not (is_marked or (complement and not has_values)):
        return None

    uses = Counter(item for _, item in pairs)
    names = []
    current = ""
    for question, item in pairs:
        current = question or current
        if not item or item in _NO_ITEM:
            names.append(question)
        elif uses[item] > 1 or is_value(item):
            names.append(f"{current}: {item}")
        else:
            names.append(item)
    return names
