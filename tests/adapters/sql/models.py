from sqlalchemy import JSON, Enum, ForeignKey, String, Uuid
from sqlalchemy.ext.mutable import MutableDict
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


class Base(DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "author"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    town: Mapped[str] = mapped_column(default="Leeds")
    notes: Mapped[dict] = mapped_column(MutableDict.as_mutable(JSON), default=dict)
    books: Mapped[list["Book"]] = relationship(order_by="Book.id")


class Book(Base):
    __tablename__ = "book"
    id: Mapped[int] = mapped_column(primary_key=True)
    author_id: Mapped[int | None] = mapped_column(ForeignKey("author.id"))
    year: Mapped[int]


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True)
    login: Mapped[str] = mapped_column(String(collation="nocase"))
    token: Mapped[str] = mapped_column(Uuid(as_uuid=False))
    plan: Mapped[str] = mapped_column(Enum("free", "paid", name="plan"))
    version: Mapped[int] = mapped_column()
    __mapper_args__ = {"version_id_col": version}  # noqa: RUF012


TOKEN = "0000000a-0000-4000-8000-00000000000b"
