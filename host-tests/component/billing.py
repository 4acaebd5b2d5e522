"""A plan with a time zone, through the Python example host. Usage: python billing.py COMPONENT"""

import time
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from host import call
from zones import offsets

monthly = call("engine", "from-definition", '{ "policy": "fixed-window", "limit": 1, "per": "1mo" }')
numbers = {"limit": 50, "per": None, "burst": None, "time-zone": "australia/lord_howe", "start-day": 28}
request = SimpleNamespace(cost=1, key=None, priority=0, timeout=None, plan=[SimpleNamespace(member="", **numbers)])
call("engine", "attempt", monthly, request, None)
before = time.time()
[reading] = call("engine", "attempt", monthly, request, None).figures.readings
# The call's own duration is all that separates this from a whole quarter of an hour.
end = round((before + reading.reset / 1e9) / 900) * 900
print(f"limit {reading.limit}, until day {datetime.fromtimestamp(end, ZoneInfo('Australia/Lord_Howe')):%d at %H:%M}")
print(*(f"{offset.seconds} from {offset.since}" for offset in offsets("Europe/Berlin", 1800000000, 1810000000) or []))
