"""The page at `/`, and `/docs`."""

from oodgate.service.page.routes import add_page

__all__ = ["add_page"]
