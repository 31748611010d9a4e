"""Relationships, filters and orders that only SQLAlchemy has."""

import asyncio
import inspect
from datetime import datetime

import pytest
from sqlalchemy import (
    Column,
    ForeignKey,
    Integer,
    Table,
    and_,
    desc,
    event,
    exists,
    func,
    or_,
    select,
    text,
)
from sqlalchemy.exc import ArgumentError, MultipleResultsFound
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    aliased,
    column_property,
    joinedload,
    mapped_column,
    relationship,
    selectinload,
    with_loader_criteria,
)

from dataloader import testing
from dataloader_adapters._paging import Pager
from dataloader_adapters.scope import Loaders, loader
from dataloader_adapters.sqlalchemy import (
    Page,
    aggregate,
    by_foreign_key,
    by_key,
    by_relationship,
    paged,
)


class Base(DeclarativeBase):
    pass


follow = Table(  # no primary key, so a pair can be there twice
    "follow",
    Base.metadata,
    Column("from_id", ForeignKey("person.id")),
    Column("to_id", ForeignKey("person.id")),
    Column("position", Integer),
)


class Follow(Base):
    __table__ = follow
    __mapper_args__ = {"primary_key": [follow.c.from_id, follow.c.to_id]}  # noqa: RUF012


class Post(Base):
    __tablename__ = "post"
    id: Mapped[int] = mapped_column(primary_key=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("person.id"))
    title: Mapped[str] = mapped_column()
    written: Mapped[datetime | None]
    draft: Mapped[bool]
    shouted = column_property(func.upper(title))
    person: Mapped["Person"] = relationship(viewonly=True)


class Person(Base):
    __tablename__ = "person"
    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    posts: Mapped[list[Post]] = relationship()
    one_post: Mapped[Post | None] = relationship(viewonly=True)
    later_posts: Mapped[list[Post]] = relationship(
        primaryjoin=lambda: and_(Person.id == Post.person_id, Post.id > Person.id), viewonly=True
    )
    followed: Mapped[list["Person"]] = relationship(
        secondary=follow,
        primaryjoin=id == follow.c.from_id,
        secondaryjoin=id == follow.c.to_id,
        order_by=follow.c.position,
    )
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "person"}  # noqa: RUF012


class Editor(Person):
    __tablename__ = "editor"
    id: Mapped[int] = mapped_column(ForeignKey("person.id"), primary_key=True)
    desk: Mapped[int]
    chief_id: Mapped[int] = mapped_column(ForeignKey("person.id"))
    chief: Mapped[Person] = relationship(
        foreign_keys=chief_id, remote_side=Person.id, backref="staff"
    )
    __mapper_args__ = {  # noqa: RUF012
        "polymorphic_identity": "editor",
        "inherit_condition": id == Person.id,
    }


class Guest(Person):
    __mapper_args__ = {"polymorphic_identity": "guest"}  # noqa: RUF012


Person.first_posts = relationship(
    first_posts := aliased(Post, select(Post).where(Post.id < 3).subquery()),
    primaryjoin=first_posts.person_id == Person.id,
    viewonly=True,
)


@pytest.fixture
async def session(session):
    await (await session.connection()).run_sync(Base.metadata.create_all)
    posts = [Post(id=n, title=title, draft=n == 2) for n, title in enumerate("cAbd", 1)]
    session.add_all([Person(id=1, posts=posts[:3]), Guest(id=2, posts=posts[3:])])
    await session.flush()
    session.add_all([Editor(id=3, desk=2, chief_id=1), Editor(id=4, desk=1, chief_id=1)])
    await session.flush()
    pairs = [(1, 3, 1), (1, 3, 1), (1, 4, 2), (1, 2, 3), (2, 1, 1)]
    await session.execute(follow.insert().values(pairs))
    await session.commit()
    return session


def ids(rows):
    return [row.id for row in rows]


async def walked(loader, parent):
    page = await loader.load(Page(parent, first=1))
    seen = ids(page.rows)
    while page.has_next and len(seen) < 10:
        page = await loader.load(Page(parent, first=1, after=page.cursors[-1]))
        seen += ids(page.rows)
    return seen


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("later_posts", {}, [[2, 3], [4]]),
        ("first_posts", {}, [[1, 2], []]),
        ("followed", {}, [[3, 4, 2], [1]]),
        ("followed", {"where": follow.c.position > 1, "order_by": Person.id}, [[2, 4], []]),
        ("followed", {"where": Person.followed.any(Person.id == 1)}, [[2], []]),
        ("followed", {"where": Person.id.in_(select(follow.c.from_id))}, [[2], [1]]),
        ("followed", {"where": Follow.position > 1}, [[4, 2], []]),
        ("followed", {"order_by": Follow.to_id}, [[2, 3, 4], [1]]),
        ("followed", {"where": Person.posts.any(Post.person.has(kind="guest"))}, [[2], []]),
        ("staff", {"where": Editor.chief.has(Person.id == 1)}, [[3, 4], []]),
        ("staff", {"where": ~Editor.posts.any()}, [[3, 4], []]),
        ("posts", {"where": Post.draft}, [[2], []]),
        ("posts", {"order_by": ~Post.draft}, [[2, 1, 3], [4]]),
        ("posts", {"order_by": Post.draft | (Post.id == 1)}, [[3, 1, 2], [4]]),
        ("posts", {"order_by": Post.title.collate("nocase").desc()}, [[1, 3, 2], [4]]),
        ("posts", {"order_by": Post.person.has(Person.id < Post.id).desc()}, [[2, 3, 1], [4]]),
        ("staff", {"order_by": Editor.desk}, [[4, 3], []]),
        ("posts", {"where": Post.person.has(Person.kind == "guest")}, [[], [4]]),
        ("posts", {"order_by": Post.shouted.desc()}, [[1, 3, 2], [4]]),
        ("posts", {"order_by": desc(func.lower(Post.title).label("low"))}, [[1, 3, 2], [4]]),
        ("posts", {"order_by": Post.id == 2}, [[1, 3, 2], [4]]),
        ("posts", {"order_by": func.nullif(Post.id, 2).nulls_first()}, [[2, 1, 3], [4]]),
        ("posts", {"order_by": func.nullif(Post.id, 2).desc().nulls_last()}, [[3, 1, 2], [4]]),
        ("posts", {"order_by": func.nullif(Post.id, 2).nulls_last()}, [[1, 3, 2], [4]]),
    ],
)
async def test_lists_and_pages(session, name, options, expected):
    Base.registry.configure()
    related = getattr(Person, name)
    assert list(map(ids, await by_relationship(session, related, **options).load_many([1, 2]))) == (
        expected
    )
    pages = paged(session, related, **options)
    assert [await walked(pages, parent) for parent in (1, 2)] == expected
    assert ids((await pages.load(Page(1, last=2))).rows) == expected[0][-2:]


async def test_a_parent_of_another_subclass_is_unknown(session):
    assert list(map(ids, await by_relationship(session, Guest.posts).load_many([1, 2]))) == [
        [],
        [4],
    ]
    assert await aggregate(session, Guest.posts, func.count()).load_many([1, 2]) == [None, 1]
    chief, nobody = await by_relationship(session, Editor.chief).load_many([3, 2])
    assert (chief.id, nobody) == (1, None)


async def test_a_relationship_to_one_of_several_rows(session):
    latest = by_relationship(session, Person.one_post, order_by=Post.id.desc())
    assert ids(await latest.load_many([1, 2])) == [3, 4]
    unordered = by_relationship(session, Person.one_post)
    error, post = await unordered.load_many([1, 2], return_exceptions=True)
    assert (type(error), post.id) == (MultipleResultsFound, 4)


async def test_an_aggregate_of_the_association_table(session):
    assert await aggregate(session, Person.followed, func.max(follow.c.position)).load(1) == 3


@pytest.mark.parametrize(("name", "model"), [("posts", Post), ("followed", Person)])
async def test_a_sessions_own_criteria_apply_before_rows_are_counted(session, name, model):
    @event.listens_for(session.sync_session, "do_orm_execute")
    def hide(state):
        hidden = with_loader_criteria(model, model.id != 3, include_aliases=True)
        state.statement = state.statement.options(hidden)

    related = getattr(Person, name)
    rows = await by_relationship(session, related).load(1)
    page = await paged(session, related).load(Page(1, first=2))
    assert (len(rows), page.rows, page.has_next) == (2, rows, False)
    assert await aggregate(session, related, func.count()).load(1) == 2


@pytest.mark.parametrize("eager", [joinedload, selectinload])
async def test_eager_loading_does_not_shorten_a_page(session, eager):
    pages = paged(session, Person.followed, query_options=[eager(Person.posts)])
    first, second = await pages.load_many([Page(1, last=2), Page(2, last=2)])
    assert [sorted(ids(person.posts)) for person in first.rows + second.rows] == [
        [],
        [4],
        [1, 2, 3],
    ]


async def test_the_client_gets_only_its_page(session):
    many = [{"id": n, "person_id": 1 + n % 2, "title": "t", "draft": True} for n in range(10, 2000)]
    await session.execute(Post.__table__.insert(), many)
    loaded = []
    event.listen(session.sync_session, "loaded_as_persistent", lambda _, row: loaded.append(row))
    await paged(session, Person.posts).load_many([Page(1, first=3), Page(2, first=3)])
    assert len(loaded) == 8


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_datetimes_that_another_program_wrote(session):
    """SQLAlchemy would bind them with microseconds, and so as different text."""
    await session.execute(text("UPDATE post SET written = '2020-01-01 00:00:00'"))
    assert await walked(paged(session, Person.posts, order_by=Post.written), 1) == [1, 2, 3]


async def test_a_forged_cursor_fails_alone(session):
    pages = paged(session, Person.posts, order_by=Post.written)
    pager: Pager = pages._row_lookup._pager
    forged = [(), (None, 1, 2), ({}, 1), (None, [1]), ("\ud800", 1)]
    asked = [Page(1, after=pager.cursor(sort_key)) for sort_key in forged]
    *errors, good = await pages.load_many([*asked, Page(1)], return_exceptions=True)
    assert ({type(error) for error in errors}, len(good.rows)) == ({ValueError}, 3)


async def test_key_and_group_by_with_pages(session, selects):
    pages = paged(session, Person.posts, key=int, group_by=lambda page: int(page.parent_key))
    a, b, c = await pages.load_many([Page("1", first=1), Page(1, first=1), Page("2", first=1)])
    assert (a is b, ids(a.rows + c.rows), len(selects)) == (True, [1, 4], 2)


BUILDERS = {
    "by_key": lambda source, **options: by_key(source, Post, Post.id, **options),
    "by_foreign_key": lambda source, **options: by_foreign_key(source, Post, Post.id, **options),
    "by_relationship": lambda source, **options: by_relationship(source, Person.posts, **options),
    "paged": lambda source, **options: paged(source, Person.posts, **options),
    "aggregate": lambda source, **options: aggregate(source, Person.posts, func.count(), **options),
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
@pytest.mark.parametrize(
    "where",
    [
        Person.kind == "guest",
        and_(Post.id > 1, func.lower(Person.kind).in_(["guest"])),
        aliased(Post).id == 1,
        follow.c.position == 1,
        ~Person.followed.any(Person.id == 1),
        Post.person.has(Editor.chief.has()),
        or_(Post.person_id == Person.id, Person.kind == "guest"),
        and_(Post.person_id == Person.id, follow.c.position == 1),
        and_(Post.person_id != Person.id, Person.kind == "guest"),
    ],
    ids=[
        "model",
        "nested",
        "alias",
        "table",
        "any of another model",
        "has within has",
        "a join in an or",
        "one of two is joined",
        "no equality",
    ],
)
def test_a_condition_on_another_table_is_refused(build, where):
    with pytest.raises(ValueError, match=r"not a table of Post.*has\(\).*any\(\)"):
        build(AsyncSession(), where=where)


SAME_ROWS = {
    "an or in text": (text("post.id = 1 OR post.id > 2"), Post.id != 2),
    "a join that repeats rows": (
        and_(follow.c.from_id == Person.id, Person.id == Post.person_id, follow.c.position > 0),
        Post.person_id.in_(select(follow.c.from_id).where(follow.c.position > 0)),
    ),
    "a join and a subquery": (
        and_(Person.id == Post.person_id, exists().where(follow.c.position + 1 == Post.id)),
        Post.id != 1,
    ),
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
@pytest.mark.parametrize(("where", "plainly"), SAME_ROWS.values(), ids=SAME_ROWS)
async def test_a_condition_only_takes_rows_away(session, build, where, plainly):
    async def answer(where, key):
        item = Page(key, first=2) if build is BUILDERS["paged"] else key
        return await build(session, where=where, on_missing=lambda item: None).load(item)

    for key in (1, 2):
        assert await answer(where, key) == await answer(plainly, key)


async def test_contains_on_a_many_to_many(session):
    where = Person.followed.contains(await session.get(Person, 2))
    expected = (await session.scalars(select(Person).where(where).order_by(Person.id))).all()
    people = by_key(session, Person, Person.id, where=where, on_missing=lambda item: None)
    assert [*filter(None, await people.load_many(range(1, 9)))] == expected != []


async def test_one_method_serves_every_relationship(session, selects):
    class AppLoaders(Loaders):
        @loader
        def related(self, relationship):
            return by_relationship(session, relationship, max_batch_size=500)

    async with AppLoaders() as loaders:
        assert loaders.related(Person.posts) is loaders.related(relationship=Person.posts)
        loads = [
            loaders.related(each).load(n) for each in (Person.posts, Post.person) for n in (1, 2)
        ]
        first, second, *people = await asyncio.gather(*loads)
    assert (ids(first), ids(second), ids(people), len(selects)) == ([1, 2, 3], [4], [1, 1], 2)


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
async def test_a_recorded_call_names_the_line_that_loaded(session, build):
    item = Page(1) if build is BUILDERS["paged"] else 1
    with testing.record() as calls:
        _, line = await build(session).load(item), inspect.currentframe().f_lineno
    assert [(call.filename, call.lineno) for call in calls] == [(__file__, line)]


def test_other_bad_arguments():
    session = AsyncSession()
    with pytest.raises(ValueError, match="'editor', which is not a table of Person"):
        by_key(session, Person, Person.id, where=Editor.desk == 1)
    with pytest.raises(ArgumentError, match=r"explicitly declared as text"):
        by_key(session, Person, Person.id, where="id > 1")
    with pytest.raises(ValueError, match="order_by refers to 'person'"):
        by_relationship(session, Person.posts, order_by=Person.kind.desc())
    with pytest.raises(ValueError, match="aggregate refers to 'person'"):
        aggregate(session, Person.posts, func.sum(Person.id))
    for wrong in (func.count, func.count().over() + 1):
        with pytest.raises(TypeError, match=r"such as func.count\(\)"):
            aggregate(session, Person.posts, wrong)
    for wrong in (Person.id, "posts", Person):
        with pytest.raises(TypeError, match="expected a relationship"):
            by_relationship(session, wrong)
    with pytest.raises(TypeError, match="filter with where="):
        by_relationship(session, Person.posts.and_(Post.id > 1))
    for order in ("title", desc("title"), text("title DESC")):
        with pytest.raises(TypeError, match="must know what it sorts by"):
            paged(session, Person.posts, order_by=order)
    with pytest.raises(ValueError, match="max_page_size"):
        paged(session, Person.posts, max_page_size=0)


@pytest.mark.parametrize("name", BUILDERS)
async def test_what_load_refuses_cannot_be_changed(session, sessions, name):
    item = Page if name == "paged" else lambda key: key
    for source in (session, sessions):
        loader = BUILDERS[name](source)
        await loader.load(item(1))
        for change in (loader.clear, lambda bad, loader=loader: loader.prime(bad, None)):
            with pytest.raises(TypeError, match="holds int, not str"):
                change(item("1"))
        with pytest.raises(TypeError, match="holds int, not str"):
            await loader.invalidate(iter([item("1"), item(1)]))
        assert loader.stats().size == 0
