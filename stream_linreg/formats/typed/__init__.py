"""What the formats with a schema share. An event in any of them means what it would mean as JSON.

    schema ──▶ Shape ──▶ Plan ──▶ a format's walker ──raw cells──▶ cells.interpret ──▶ Block

A raw cell is a node of the plan and 64 bits: an integer, a float, or the place of some bytes.
"""
