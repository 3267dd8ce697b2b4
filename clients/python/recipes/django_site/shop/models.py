from django.conf import settings
from django.db import models

import nivis

ids = nivis.connect(settings.NIVIS_SERVERS).snowflake("snowflake")


def new_id() -> int:  # A migration can name a function, but not a method.
    return ids.next_id()


class Order(models.Model):
    id = models.BigIntegerField(primary_key=True, default=new_id, editable=False)
    item = models.TextField()
