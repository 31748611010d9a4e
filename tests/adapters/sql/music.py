"""The models that `catalog` describes."""

from datetime import datetime
from decimal import Decimal

from sqlalchemy import Column, ForeignKey, Numeric, Table
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


class Base(DeclarativeBase):
    pass


album_tag = Table(
    "music_album_tag",
    Base.metadata,
    Column("album_id", ForeignKey("music_album.id"), primary_key=True),
    Column("tag_id", ForeignKey("music_tag.id"), primary_key=True),
)


class Artist(Base):
    __tablename__ = "music_artist"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    mentor_id: Mapped[int | None] = mapped_column(ForeignKey("music_artist.id"))
    mentor: Mapped["Artist | None"] = relationship(remote_side=id, back_populates="pupils")
    pupils: Mapped[list["Artist"]] = relationship(back_populates="mentor")
    albums: Mapped[list["Album"]] = relationship(
        back_populates="artist", order_by="Album.title.desc()"
    )


class Album(Base):
    __tablename__ = "music_album"
    id: Mapped[int] = mapped_column(primary_key=True)
    artist_id: Mapped[int | None] = mapped_column(ForeignKey("music_artist.id"), index=True)
    title: Mapped[str]
    year: Mapped[int | None]
    price: Mapped[Decimal] = mapped_column(Numeric(6, 2))
    released: Mapped[datetime | None]
    artist: Mapped[Artist | None] = relationship(back_populates="albums")
    tags: Mapped[list["Tag"]] = relationship(secondary=album_tag, back_populates="albums")
    sleeve: Mapped["Sleeve | None"] = relationship()
    editions: Mapped[list["Edition"]] = relationship(back_populates="album")


class Tag(Base):
    __tablename__ = "music_tag"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    albums: Mapped[list[Album]] = relationship(
        secondary=album_tag, back_populates="tags", order_by=Album.title.desc()
    )


class Sleeve(Base):
    __tablename__ = "music_sleeve"
    id: Mapped[int] = mapped_column(primary_key=True)
    album_id: Mapped[int] = mapped_column(ForeignKey("music_album.id"), unique=True)
    colour: Mapped[str]


class Edition(Base):
    __tablename__ = "music_edition"
    album_id: Mapped[int] = mapped_column(ForeignKey("music_album.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    album: Mapped[Album] = relationship(back_populates="editions")
