"""How large an event's error may be, and what follows from that: quantiles, scored lines and alerts."""
