"""Each scenario is a function from the rig to its samples. Its docstring is its line in --help."""

from . import (application, auditing, backlogs, exports, joins, latency, lookups, maintenance, many_tables, peer,
               scaling, sign_ups)

DEFAULT = {scenario.__name__: scenario for scenario in (
    backlogs.drain, latency.latency, application.capture, maintenance.rebuild, backlogs.scale, application.idle,
    backlogs.backfill, application.hot, backlogs.array, backlogs.five, many_tables.tables, many_tables.thousand,
    many_tables.tenants, many_tables.partition, application.pgbench, lookups.lookup, lookups.shapes,
    exports.export, joins.joins, sign_ups.signups, application.bulk, many_tables.apply, scaling.scaleout,
    scaling.distant, auditing.audit)}
ALL = DEFAULT | {"peer": peer.peer, "release": backlogs.release}
