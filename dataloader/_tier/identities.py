"""Between a loader's keys and the bytes by which a store and its notices know them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final

from dataloader._base.keys import Key, Keyed
from dataloader._core.table import Table
from dataloader._tier.backlog import EVERYTHING, Change
from dataloader.codec.keys import encode_plain_keys, may_equal_a_key, spellings

FEWEST_TO_PRUNE: Final = 1_024


class Identities:
    def __init__(
        self, table: Table, is_keyed: bool, on_refusal: Callable[[Key, Exception], None]
    ) -> None:
        self._table, self._is_keyed, self._on_refusal = table, is_keyed, on_refusal
        # The keys that do not equal what their bytes decode to, such as dataclasses.
        self._aliases: dict[bytes, set[Key]] = {}
        self._prune_at = FEWEST_TO_PRUNE
        # Whether it has met a key that has no bytes, and yet may equal one of those.
        self._has_strangers = False

    def admit(self, keys: Iterable[Key]) -> dict[bytes, Key]:
        """Of keys that the table has, those that can be encoded, by their bytes."""
        keys = list(keys)
        identities = self._identities(keys)
        if (plain := encode_plain_keys(identities)) is not None:
            return dict(zip(plain, keys, strict=True))
        if len(self._aliases) > self._prune_at:
            self._prune()
        stored = {}
        for key, identity in zip(keys, identities, strict=True):
            try:
                found, comes_back = spellings(identity)
            except (TypeError, ValueError) as error:
                self._has_strangers = self._has_strangers or may_equal_a_key(identity)
                self._on_refusal(key, error)
                continue
            stored[found[0]] = key
            for spelling in () if comes_back else found:
                self._aliases.setdefault(spelling, set()).add(key)
        return stored

    def change_of(self, keys: list[Key]) -> Change:
        """What reaches every item that equals one of these."""
        identities = self._identities(keys)
        stored, is_unnamed = encode_plain_keys(identities), False
        if stored is None:
            stored = []
            for key, identity in zip(keys, identities, strict=True):
                try:
                    found, _ = spellings(identity)
                except (TypeError, ValueError) as error:
                    self._on_refusal(key, error)
                    if may_equal_a_key(identity):
                        return EVERYTHING
                    found = []
                stored += found
                # Release 0.1 would not know an ambiguous time from the UTC that a notice has.
                is_unnamed |= len(found) != 1
        return Change(list(dict.fromkeys(stored)), is_unnamed)

    def named_by(self, stored: Sequence[bytes], identities: list[Any]) -> list[Key] | None:
        """The keys that a notice may mean, or `None` for any."""
        if self._has_strangers and len(identities) < len(stored):
            return None
        keys = [Keyed((each,)) for each in identities] if self._is_keyed else list(identities)
        for spelling in stored if self._aliases else ():
            keys += self._aliases.get(spelling, ())
        return keys

    def _identities(self, keys: list[Key]) -> list[Any]:
        return [key[0] for key in keys] if self._is_keyed else keys

    def _prune(self) -> None:
        self._aliases = {
            spelling: held
            for spelling, keys in self._aliases.items()
            if (held := set(filter(self._table.knows, keys)))
        }
        self._prune_at = FEWEST_TO_PRUNE + 2 * len(self._aliases)
