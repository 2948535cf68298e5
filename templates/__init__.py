"""Jinja templates in English and Chinese, and what fills them."""
