"""Checks that each document is whole and in one location. oracle.py checks the rows of a table.

A level is an index in the result of get_levels(). Without --include, a document is one row.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import oracle
from cases import ROW_ID, Case, CheckError, Job, Selection, Table
from features import get_features
from oracle import Message, Rows, TargetOracle
from program import Result
from values import Row


@dataclass(frozen=True)
class Snapshot:
    rows: Rows
    # Each (row id, parent's row id) that the database joins by the foreign key's columns.
    links: set[tuple[int, int]]


@dataclass(frozen=True)
class Node:
    """A source row with its descendants."""

    level: int
    row_id: int
    row: Row
    children: list[Node]
    # Whether the row's foreign key equals its parent's key only under a collation.
    has_inexact_reference: bool

    def walk_nodes(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk_nodes()


def get_nodes(documents: list[Node], level: int) -> list[Node]:
    return [node for document in documents for node in document.walk_nodes() if node.level == level]


def get_rows(documents: list[Node], level: int) -> Rows:
    return {node.row_id: node.row for node in get_nodes(documents, level)}


def is_omitted(case: Case, row_id: int) -> bool:
    """Whether a message lacks this child, which --set neither reads nor deletes."""
    is_hidden = any(f.hides_row and f.blocked_row_id == row_id for f in get_features(case.source))
    return is_hidden and case.selection == Selection.SET


def build_node(
    levels: list[Case], snapshots: list[Snapshot], level: int, row_id: int, parent: Row | None
) -> Node:
    row, key = snapshots[level].rows[row_id], levels[level].source.foreign_key
    links = snapshots[level + 1].links if level + 1 < len(levels) else ()
    children = [
        build_node(levels, snapshots, level + 1, child_id, row)
        for child_id, parent_id in sorted(links)
        if parent_id == row_id and not is_omitted(levels[level + 1], child_id)
    ]
    is_inexact = key is not None and any(
        row[name].text != parent[parent_name].text
        for name, parent_name in zip(key.columns, key.parent_columns, strict=True)
    )
    return Node(level, row_id, row, children, is_inexact)


def check_offer(
    levels: list[Case], result: Result, before: list[Snapshot], after: list[Snapshot]
) -> list[Node]:
    """Checks the source tables, and returns the documents that must now be messages."""
    documents = [build_node(levels, before, 0, row_id, None) for row_id in before[0].rows]
    blocked_ids = {
        document.row_id
        for document in documents
        for node in document.walk_nodes()
        if oracle.is_blocked(levels[node.level].source, node.row_id)
        or oracle.has_invalid_text(node.row)
    }
    sent_rows = oracle.check_offer(levels[0], result, before[0].rows, after[0].rows, blocked_ids)
    sent = [document for document in documents if document.row_id in sent_rows]
    for level, case in enumerate(levels[1:], 1):
        deleted = {} if case.selection == Selection.SET else get_rows(sent, level)
        expected = {i: repr(row) for i, row in before[level].rows.items() if i not in deleted}
        actual = {i: repr(row) for i, row in after[level].rows.items()}
        if actual != expected:
            signature = f"offer left the wrong {case.source.database} children"
            raise CheckError(signature, f"expected {expected}\nactual {actual}")
    return sent


def read_children(message: Message, node: Node, table: Table) -> list[Message]:
    """Returns the rows of table that message nests, and checks that they are node's children."""
    json_type, elements = message.fields.get(table.field or table.name, ("absent", None))
    if json_type != "array":
        raise CheckError("a message has no array of children", repr(message)[:500])
    children = [Message(dict(members), "") for _, members in elements]
    expected, actual = [c.row_id for c in node.children], [c.row_id for c in children]
    # With these keys, the order of the key is that of the row ids.
    is_ordered = table.key in (("id",), (ROW_ID,))
    if (actual if is_ordered else sorted(actual)) != expected:
        detail = f"row {node.row_id}: expected {expected}, actual {actual}"
        raise CheckError(f"a message has the wrong {table.database} children", detail)
    return children


def check_links(parents: list[Node], stored_parents: Rows, children: Snapshot) -> None:
    """Checks that the target database joins each stored child to its own parent."""
    for parent in parents:
        for child in parent.children:
            is_stored = parent.row_id in stored_parents and child.row_id in children.rows
            is_linked = (child.row_id, parent.row_id) in children.links
            if is_stored and not is_linked and not child.has_inexact_reference:
                detail = f"{children.rows[child.row_id]}\n{stored_parents[parent.row_id]}"
                raise CheckError("a stored child does not reference its parent", detail)


def check_rejection(
    oracles: list[TargetOracle], document: Node, reason: str, others: list[Rows]
) -> None:
    """Checks that reason can be true of a row of document. others has the rows of each level."""
    errors = []
    for node in document.walk_nodes():
        level_oracle = oracles[node.level]
        may_conflict = node.has_inexact_reference or level_oracle.may_conflict(
            node.row, others[node.level], get_rows([document], node.level)
        )
        try:
            return level_oracle.check_rejection(node.row, reason, may_conflict=may_conflict)
        except CheckError as error:
            errors.append(error)
    raise CheckError(errors[-1].signature, "\n".join(error.detail for error in errors))


def check_take(
    oracles: list[TargetOracle],
    sent: list[Node],
    before: list[Snapshot],
    after: list[Snapshot],
    messages: list[Message],
) -> None:
    """Checks that each sent document is whole in exactly one of after and messages."""
    others, level_messages = [], messages
    for level, level_oracle in enumerate(oracles):
        case = level_oracle.case
        if level > 0:
            parents = {node.row_id: node for node in get_nodes(sent, level - 1)}
            check_links(list(parents.values()), after[level - 1].rows, after[level])
            level_messages = [
                child
                for message in level_messages
                for child in read_children(message, parents[message.row_id], case.source)
            ]
        old_rows, new_rows = before[level].rows, after[level].rows
        absent = level_oracle.check_take(get_rows(sent, level), old_rows, new_rows, level_messages)
        others.append(old_rows | new_rows | absent)
        if case.job == Job.DISCARD:
            sent = [document for document in sent if document.row_id not in absent]
    documents = {document.row_id: document for document in sent}
    for message in messages:
        if message.dead_reason:
            check_rejection(oracles, documents[message.row_id], message.dead_reason, others)
