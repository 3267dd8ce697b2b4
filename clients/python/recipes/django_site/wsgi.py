"""Makes an order as it loads, so that a preloading server holds a grant when it forks."""

from django.apps import apps
from django.core.wsgi import get_wsgi_application
from django.db import connections

application = get_wsgi_application()

apps.get_model("shop.Order").objects.create(item="preloaded")
connections.close_all()
