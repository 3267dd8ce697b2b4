import os

from sqlalchemy import BigInteger
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

import nivis

ids = nivis.connect(os.environ["NIVIS_SERVERS"]).snowflake("snowflake")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, default=ids.next_id)
    item: Mapped[str]
