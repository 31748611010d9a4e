"""Whatever survives a plain SELECT survives a load, by any kind of loader."""

from dataclasses import dataclass

import numpy
import pytest
from sqlalchemy import JSON, ForeignKey, PickleType, select, text
from sqlalchemy.ext.mutable import MutableDict
from sqlalchemy.orm import DeclarativeBase, Mapped, composite, mapped_column, relationship
from sqlalchemy.orm.attributes import flag_modified
from sqlalchemy.orm.exc import StaleDataError

from dataloader_adapters.sqlalchemy import Page, by_foreign_key, by_key, by_relationship, paged


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True)


@dataclass
class Point:
    x: int
    y: int


class Folder(Base):
    __tablename__ = "folder"
    files: Mapped[list["File"]] = relationship()


class File(Base):
    __tablename__ = "file"
    folder_id: Mapped[int] = mapped_column(ForeignKey("folder.id"))
    settings = mapped_column(JSON)
    tracked = mapped_column(MutableDict.as_mutable(JSON))
    vector = mapped_column(PickleType)
    place: Mapped[Point] = composite(mapped_column("x"), mapped_column("y"))
    version: Mapped[int] = mapped_column()
    __mapper_args__ = {"version_id_col": version}  # noqa: RUF012


LOADS = {
    "by_key": lambda session: by_key(session, File, File.id).load(1),
    "by_foreign_key": lambda session: by_foreign_key(session, File, File.folder_id).load(1),
    "by_relationship": lambda session: by_relationship(session, Folder.files).load(1),
    "paged": lambda session: paged(session, Folder.files).load(Page(1)),
}


@pytest.fixture
async def file(session):
    await (await session.connection()).run_sync(Base.metadata.create_all)
    values = {"settings": {"a": 1}, "tracked": {"a": [1]}, "vector": numpy.arange(3)}
    session.add(Folder(id=1, files=[File(id=1, place=Point(1, 2), **values)]))
    await session.commit()
    return await session.get(File, 1)


@pytest.mark.parametrize("load", LOADS.values(), ids=LOADS)
async def test_edits_in_place_survive(session, file, load):
    file.settings["a"] = 2
    file.tracked["a"].append(2)  # too deep for MutableDict to see
    file.vector[0] = 7
    file.place.x = 9
    await load(session)
    assert (list(file.vector), file.place) == ([7, 1, 2], Point(9, 2))
    flag_modified(file, "settings")
    flag_modified(file, "tracked")
    await session.commit()
    saved = await session.execute(select(File.settings, File.tracked))
    assert saved.one() == ({"a": 2}, {"a": [1, 2]})


async def test_an_edit_in_place_still_meets_a_version_conflict(session, file):
    file.settings["a"] = 2
    await session.execute(text("""UPDATE file SET settings = '{"b": 1}', version = 2"""))
    await LOADS["by_key"](session)
    flag_modified(file, "settings")
    with pytest.raises(StaleDataError):
        await session.flush()
