"""Every route through the package gives the answer of one naive reference.

A problem is drawn without regard to containers, shown to a route in the containers that it names,
and answered a second time by the reference. To cover something new, add it in one of these:

- a kind of truth, a container or an option: `TARGETS`, the forms or `OPTIONS` in `problem.py`.
  `containers.py` says how a form looks in Python and in a file;
- a metric, or what an option means: `FAMILIES` or `Table` in `reference.py`;
- a route, or a reason why a route does not take something: `ROUTES` in `routes.py`.

Only the public API is used. A failing test prints its problem, which its seed draws again.
"""
