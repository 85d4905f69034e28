-- A number that rises while any worker of this store is alive. Those of schema version 1 show only by their progress.
select last_value + coalesce((select outdex.microseconds(max(saved_at)) from outdex.progress where serial > 0), 0)
from outdex.worker_pulse
