"""A session's loaders forget what they hold when its transaction ends."""

from typing import Any
from weakref import WeakSet

from sqlalchemy import event
from sqlalchemy.orm import Session, SessionTransaction

from dataloader import DataLoader


def clear_with_transactions(loader: DataLoader[Any, Any], session: Session) -> None:
    if __name__ not in session.info:
        session.info[__name__] = WeakSet()
        event.listen(session, "after_transaction_end", _transaction_ended)
        # A failed flush rolls back at once, though its transaction ends only later.
        event.listen(session, "after_rollback", _clear)
    session.info[__name__].add(loader)


def _transaction_ended(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None or transaction.nested:  # the other kind is a flush
        _clear(session)


def _clear(session: Session) -> None:
    for loader in list(session.info.get(__name__, ())):
        loader.clear_all()
