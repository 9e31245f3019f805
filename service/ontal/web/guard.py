from ontal.pages.guard import add_same_site_headers, guard  # noqa: F401
