"""Remove an N+1 query: 200 books and their authors, through two loaders that share one limit.

Run it with `python examples/shared_limit.py`.
"""

import asyncio
from dataclasses import dataclass

from dataloader import DataLoader, Emit, Limiter


@dataclass(frozen=True)
class Book:
    title: str
    author_id: int


BOOKS = {number: Book(f"Book {number}", author_id=number % 30) for number in range(200)}
AUTHORS = {number: f"Author {number}" for number in range(30)}
CONNECTIONS = 2


class Database:
    """Stands in for a server: each query takes 10 ms and holds a connection."""

    def __init__(self) -> None:
        self.queries = 0
        self.connections = 0
        self.most_connections = 0

    async def request_books(self, book_ids: list[int], emit: Emit[int, Book]) -> None:
        await self._query()
        emit.many((book_id, BOOKS[book_id]) for book_id in book_ids)

    async def request_authors(self, author_ids: list[int], emit: Emit[int, str]) -> None:
        await self._query()
        emit.many((author_id, AUTHORS[author_id]) for author_id in author_ids)

    async def _query(self) -> None:
        self.queries += 1
        self.connections += 1
        self.most_connections = max(self.most_connections, self.connections)
        try:
            await asyncio.sleep(0.01)
        finally:
            self.connections -= 1


async def main() -> None:
    database = Database()
    pool = Limiter(CONNECTIONS)
    books = DataLoader(database.request_books, max_concurrency=pool)
    authors = DataLoader(database.request_authors, max_concurrency=pool)

    # Written for one book at a time; the loaders do the batching.
    async def describe(book_id: int) -> str:
        book = await books.load(book_id)
        return f"{book.title}, by {await authors.load(book.author_id)}"

    lines = await asyncio.gather(*map(describe, BOOKS))

    print(lines[0], "...", lines[-1], sep="\n")
    print(f"{2 * len(lines)} loads took {database.queries} queries")
    print(f"on at most {database.most_connections} connections at once")
    assert database.most_connections <= CONNECTIONS


if __name__ == "__main__":
    asyncio.run(main())
