"""Each event's time and key, read from its cells. A time is a float: microseconds since 1970, in UTC."""
