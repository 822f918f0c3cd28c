"""The server's own URL table."""

import json
import re

_WALK = """
    import json
    from django.urls import get_resolver
    def walk(patterns, prefix):
        for each in patterns:
            route, needs = prefix + str(each.pattern), getattr(each.callback, "needs", None)
            if not hasattr(each, "url_patterns"):
                yield route, needs and [permission.name for permission in needs]
            elif each.urlconf_name is not __import__("allauth.urls").urls:
                yield from walk(each.url_patterns, route)
    print(json.dumps(dict(walk(get_resolver().url_patterns, "/"))))
"""


def routes(server):
    """Each of our own, with the names of the permissions to read and to change."""
    return json.loads(server.shell(_WALK))


def filled(route, **names):
    fixed = {"any:": "~", "absent:": "users"}
    return re.sub(r"<(\w+:)?(\w+)>", lambda match: fixed.get(match[1]) or names.get(match[2], "999999"), route)
