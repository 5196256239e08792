"""Pictures of results. Each view is described once, as data, and drawn by matplotlib or a page."""
