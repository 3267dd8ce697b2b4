import os

from django.http import HttpRequest, JsonResponse
from django.urls import path
from shop.models import Order


def buy(request: HttpRequest) -> JsonResponse:
    orders = [Order.objects.create(item="tea")]
    orders += Order.objects.bulk_create([Order(item="cup"), Order(item="pot")])
    return JsonResponse({"pid": os.getpid(), "ids": [str(order.id) for order in orders]})


urlpatterns = [path("", buy)]
